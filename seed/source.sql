-- The small table that the five-query example reads.
SET NAMES utf8mb4;
CREATE TABLE cities (id INT PRIMARY KEY, name VARCHAR(40) NOT NULL) DEFAULT CHARSET = utf8mb4;
INSERT INTO cities VALUES (1, '杭州'), (2, 'Zürich'), (3, 'São Paulo'), (4, 'Nairobi'), (5, 'Reykjavík');
