-- The benchmark table: ten mixed columns, about 235 bytes a row as text, the same rows on every server.
-- Run it in an empty database. `SET @rows` first for another size, up to 100,000,000.
SET NAMES utf8mb4;
SET @rows = COALESCE(@rows, 200000);

CREATE TABLE orders (
  id          BIGINT UNSIGNED NOT NULL PRIMARY KEY,
  customer_id INT NOT NULL,
  status      TINYINT NOT NULL,
  amount      DECIMAL(12, 2) NOT NULL,
  ratio       DOUBLE NOT NULL,
  sku         CHAR(16) NOT NULL,
  title       VARCHAR(120) NOT NULL,
  note        VARCHAR(255) NULL,
  created_at  DATETIME(6) NOT NULL,
  ship_date   DATE NULL
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;

CREATE TABLE digits (d INT PRIMARY KEY);
INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
CREATE TABLE numbers (n INT PRIMARY KEY)
  SELECT a.d + 10 * b.d + 100 * c.d + 1000 * e.d AS n FROM digits a, digits b, digits c, digits e;

INSERT INTO orders
SELECT n + 1,
       CRC32(n) % 100000,
       n % 7,
       CRC32(n + 1) % 10000000 / 100,
       CRC32(n + 2) / 7e5,
       LEFT(MD5(CONCAT(n)), 16),
       CONCAT(_utf8mb4'订单 ', SHA1(CONCAT(n)), ' ', n),
       IF(n % 5 = 0, NULL, CONCAT(SHA2(n, 256), ' it''s "ok"\t', MD5(CONCAT(n + 3)))),
       '2024-01-01' + INTERVAL n SECOND + INTERVAL CRC32(n) % 1000000 MICROSECOND,
       IF(n % 11 = 0, NULL, '2024-01-01' + INTERVAL n % 700 DAY)
FROM (SELECT high.n * 10000 + low.n AS n FROM numbers high, numbers low WHERE high.n * 10000 < @rows) sequence
WHERE n < @rows
ORDER BY n;

DROP TABLE numbers, digits;
