//! Asks a server for the values that `SHOW CREATE TABLE` prints inexactly. It only reads, and asks
//! nothing about a table whose printed text cannot be wrong.

use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::tokens::Kind;
use datax_mysql_client::sql::{Sql, identifier, is_plain_word};
use datax_mysql_client::{Connection, DbResult, Fault, catalog};

use crate::literal::{Literal, in_hex, is_wide, quoted};
use crate::session::{AS_BYTES, AS_TEXT, show_in_bytes};
use crate::table::{Item, ItemKind, TableDefinition};

/// A definition is printed in utf8mb3, with `?` for what that lacks. It lacks nothing of these.
const PRINTED_WHOLE: [&str; 4] = ["utf8", "utf8mb3", "ucs2", "latin1"];
/// Charsets that have several codes for some characters.
const AMBIGUOUS: [&str; 6] = ["cp932", "sjis", "eucjpms", "ujis", "big5", "armscii8"];
/// Tried for a client's charset, after UTF-8 and the table's own.
const CLIENT_CHARSETS: [&str; 7] = ["latin1", "gbk", "big5", "cp932", "euckr", "cp1251", "cp1250"];
const SAMPLED_ROWS: u32 = 1000;

impl TableDefinition {
    /// `name` is quoted. The connection must be under [`crate::PLAIN_SYNTAX`].
    pub async fn fetch(conn: &mut Connection, name: &str) -> DbResult<Self> {
        let mut printed = Self::fetch_printed(conn, name).await?;
        printed.restore_true_values(conn, name).await.map(|()| printed)
    }

    /// [`Self::fetch`] for many tables at once. Each that the server refuses has the cause instead.
    pub async fn fetch_each(
        conn: &mut Connection,
        names: &[String],
    ) -> DbResult<Vec<DbResult<Self>>> {
        conn.run(AS_BYTES).await?;
        let texts = catalog::definitions(conn, names).await?;
        conn.run(AS_TEXT).await?;
        let mut tables = Vec::new();
        for (name, text) in names.iter().zip(texts) {
            let correcting = async {
                let mut table = Self::of_printed(conn, &text?).await?;
                table.restore_true_values(conn, name).await.map(|()| table)
            };
            match correcting.await {
                Err(error) if !matches!(error.fault(), Fault::Job | Fault::Row) => {
                    return Err(error);
                }
                table => tables.push(table),
            }
        }
        Ok(tables)
    }

    pub(crate) async fn fetch_printed(conn: &mut Connection, name: &str) -> DbResult<Self> {
        let rows = show_in_bytes(conn, &format!("SHOW CREATE TABLE {name}")).await?;
        Self::of_printed(conn, &catalog::definition_in(rows)?).await
    }

    async fn restore_true_values(&mut self, conn: &mut Connection, name: &str) -> DbResult<()> {
        for at in 0..self.items.len() {
            let column = &self.items[at];
            if column.kind != ItemKind::Column {
                continue;
            }
            let charset = self.charset_of(column).filter(|name| is_plain_word(name));
            let mut column = Column { conn, table: name, item: column.clone(), charset };
            column.restore_members().await?;
            column.restore_default().await?;
            column.restore_expression(self).await?;
            self.items[at] = column.item;
        }
        Ok(())
    }
}

struct Column<'a> {
    conn: &'a mut Connection,
    /// The table's quoted name.
    table: &'a str,
    item: Item,
    /// `None` unless it holds strings.
    charset: Option<String>,
}

/// A string in its own charset, in UTF-8, and converted back from that.
type Forms = (Vec<u8>, Option<Vec<u8>>, Option<Vec<u8>>);

impl Column<'_> {
    async fn restore_members(&mut self) -> DbResult<()> {
        let members = self.item.member_literals();
        let suspects: Vec<_> =
            (0..members.len()).filter(|&at| self.is_suspect(&members[at])).collect();
        let found = self.members_by_number(&suspects).await?;
        for (at, printed) in members.iter().enumerate().rev() {
            let mut value =
                found.iter().find(|(own, _)| *own == at).map(|(_, value)| value.clone());
            if value.is_none() && suspects.contains(&at) {
                value = self.member_in_use(at).await?;
                if value.is_none() {
                    self.item.unknown_members.push(at);
                }
            }
            if let Some(value) = value.or_else(|| self.binary_literal(printed)) {
                self.item.sql.replace(printed.range.clone(), &value);
            }
        }
        Ok(())
    }

    /// A recursive query stores numbers into a column of the same type, which makes members of them.
    /// MySQL 5.7 has no such queries.
    async fn members_by_number(&mut self, positions: &[usize]) -> DbResult<Vec<(usize, String)>> {
        if positions.is_empty() {
            return Ok(Vec::new());
        }
        let numbers: Vec<_> = positions
            .iter()
            .map(|&at| format!("SELECT {at} AS place, {} AS number", self.number_of(at)))
            .collect();
        // MySQL 8 keeps the type only if a NULL comes first.
        let query = format!(
            "WITH RECURSIVE _datax_rs_members (m, place) AS (SELECT NULL, CAST(-1 AS DECIMAL) \
             UNION ALL SELECT {}, -2 FROM {} WHERE FALSE \
             UNION ALL SELECT n.number, n.place FROM _datax_rs_members AS c, ({}) AS n WHERE c.place = -1) \
             SELECT place, {} FROM _datax_rs_members WHERE place >= 0",
            identifier(&self.item.name),
            self.table,
            numbers.join(" UNION ALL "),
            self.forms_of("m")
        );
        let rows =
            self.conn.rows::<(usize, Vec<u8>, Option<Vec<u8>>, Option<Vec<u8>>)>(&query).await;
        let mut rows = unless_refused(rows)?.unwrap_or_default();
        // A server that has lost the type gives the numbers back.
        rows.retain(|(at, _, text, _)| *text != Some(self.number_of(*at).to_string().into_bytes()));
        Ok(rows
            .into_iter()
            .map(|(at, own, text, back)| (at, self.literal((own, text, back))))
            .collect())
    }

    /// A member's true value, from the default, or from the first row that holds it.
    async fn member_in_use(&mut self, at: usize) -> DbResult<Option<String>> {
        let (name, number) = (identifier(&self.item.name), self.number_of(at));
        let default = self.item.default().map(|_| (format!("DEFAULT({name})"), self.default_row()));
        for (value, rows) in default.into_iter().chain([(name, self.table.to_owned())]) {
            let (member, condition) = if self.item.type_name() == "set" {
                let count = format!("BIT_COUNT({value} & {})", number | (number - 1));
                let member =
                    format!("SUBSTRING_INDEX(SUBSTRING_INDEX({value}, ',', {count}), ',', -1)");
                (member, format!("{value} & {number}"))
            } else {
                (value.clone(), format!("{value} + 0 = {number}"))
            };
            let query =
                format!("SELECT {} FROM {rows} WHERE {condition} LIMIT 1", self.forms_of(&member));
            if let Some(forms) =
                unless_refused(self.conn.rows(&query).await)?.and_then(|mut rows| rows.pop())
            {
                return Ok(Some(self.literal(forms)));
            }
        }
        Ok(None)
    }

    async fn restore_default(&mut self) -> DbResult<()> {
        let Some(range) = self.item.default() else { return Ok(()) };
        let (kind, sql) = (self.item.type_name(), &self.item.sql);
        let (value, rows) =
            (format!("DEFAULT({})", identifier(&self.item.name)), self.default_row());
        let printed = Literal::at(sql, range.start).filter(|printed| printed.range == range);
        let number: String = sql.0[range.clone()].iter().map(|token| token.name()).collect();
        let number = number.parse::<f32>().ok().filter(|number| *number != 0.0);
        let answer = match (printed, number) {
            // Six digits are printed, so even 1 may stand for 1.0000001.
            (_, Some(printed)) if kind == "float" && !sql.matches_at(2, &["("]) => {
                let exact =
                    self.conn.row::<f64>(&format!("SELECT {value} + 0e0 FROM {rows}")).await;
                match unless_refused(exact)? {
                    Some(exact) if exact as f32 == printed => return Ok(()),
                    exact => exact.map(|exact| format!("'{exact:e}'")),
                }
            }
            // MariaDB keeps the default of a TEXT or BLOB as an expression, and prints it whole.
            _ if kind.ends_with("text") || kind.ends_with("blob") => return Ok(()),
            (Some(printed), _) if self.is_suspect(&printed) => {
                let query = format!("SELECT {} FROM {rows}", self.forms_of(&value));
                unless_refused(self.conn.row(&query).await)?.map(|forms| self.literal(forms))
            }
            (Some(printed), _) => match self.binary_literal(&printed) {
                None => return Ok(()),
                literal => literal,
            },
            _ => return Ok(()),
        };
        match answer {
            Some(literal) => self.item.sql.replace(range, &literal),
            None => {
                self.item.doubt = Some(
                    "its default may be inexact, as the login may not read the column".to_owned(),
                )
            }
        }
        Ok(())
    }

    /// MySQL 5.7 keeps the strings of a generated column as its client sent them, without their
    /// charset. The right charset is the one under which the expression gives the column's values.
    async fn restore_expression(&mut self, table: &TableDefinition) -> DbResult<()> {
        let is_unlabelled = |literal: &Literal| {
            literal.is_string && literal.charset.is_none() && !literal.bytes.is_ascii()
        };
        let range = self.item.sql.find(&["GENERATED", "ALWAYS", "AS", "("]);
        let Some(range) = range.and_then(|found| self.item.sql.parentheses(found.start)) else {
            return Ok(());
        };
        let printed = self.item.sql.part(range.clone());
        let literals: Vec<_> = Literal::all(&printed).into_iter().filter(is_unlabelled).collect();
        if literals.is_empty() || self.conn.is_mariadb() || self.conn.is_mysql_8_or_9() {
            return Ok(());
        }
        let is_utf8 = literals.iter().all(|literal| literal.text().is_some());
        let own = table.of_kind(ItemKind::Column).filter_map(|column| table.charset_of(column));
        let own =
            own.filter(|name| is_plain_word(name) && !name.starts_with(['u']) && name != "binary");
        let charsets = is_utf8
            .then(|| "utf8mb4".to_owned())
            .into_iter()
            .chain(own)
            .chain(CLIENT_CHARSETS.map(String::from));
        let (mut best, mut tried) = (None::<(u32, String, Sql)>, Vec::new());
        for charset in charsets {
            if tried.contains(&charset) {
                continue;
            }
            let mut expression = printed.clone();
            for literal in &literals {
                expression.replace(
                    literal.range.clone(),
                    &format!("_{charset} {}", in_hex(&literal.bytes)),
                );
            }
            tried.push(charset.clone());
            let Some((rows, matches)) = self.count_matches(&expression).await? else { continue };
            if best.as_ref().is_none_or(|(most, ..)| matches > *most) {
                best = Some((matches, charset, expression));
            }
            if matches == rows {
                break;
            }
        }
        if !is_utf8 && best.as_ref().is_none_or(|(matches, ..)| *matches == 0) {
            let guess = best.as_ref().map_or("binary", |(_, charset, _)| charset);
            self.item.doubt = Some(format!(
                "its strings are taken for {guess}, as MySQL 5.7 keeps no charset for them and no row shows it; check the expression"
            ));
        }
        if let Some((_, _, expression)) = best.filter(|(_, charset, _)| charset != "utf8mb4") {
            self.item.sql.replace(range, &expression.to_string());
        }
        Ok(())
    }

    /// The rows of a sample, and those of them in which the column equals the expression.
    async fn count_matches(&mut self, expression: &Sql) -> DbResult<Option<(u32, u32)>> {
        let name = identifier(&self.item.name);
        let test = match &self.charset {
            Some(charset) => format!("HEX(CONVERT({expression} USING {charset})) <=> HEX({name})"),
            None => format!("{expression} <=> {name}"),
        };
        let query = format!(
            "SELECT COUNT(*), IFNULL(SUM(same), 0) FROM (SELECT {test} AS same FROM {} LIMIT {SAMPLED_ROWS}) AS sample",
            self.table
        );
        unless_refused(self.conn.row(&query).await)
    }

    fn is_suspect(&self, printed: &Literal) -> bool {
        let Some(charset) = self.charset.as_deref() else { return false };
        if !printed.is_string {
            // The literal's bytes are right, but another server would print them as text.
            return charset != "binary";
        }
        let is_kept = PRINTED_WHOLE.contains(&charset)
            || charset == "binary" && self.item.members().is_empty();
        printed.bytes.contains(&b'?') && !is_kept
            || !printed.bytes.is_ascii() && AMBIGUOUS.contains(&charset)
    }

    /// Each server prints a binary value in its own way.
    fn binary_literal(&self, printed: &Literal) -> Option<String> {
        let is_raw = self.charset.as_deref() == Some("binary") && !printed.bytes.is_ascii();
        is_raw.then(|| in_hex(&printed.bytes))
    }

    fn number_of(&self, member: usize) -> u64 {
        if self.item.type_name() == "set" { 1 << member.min(63) } else { member as u64 + 1 }
    }

    /// One row that has the column's default, also if the table is empty.
    fn default_row(&self) -> String {
        format!(
            "(SELECT {} FROM (SELECT 1 AS _datax_rs) AS _datax_rs LEFT JOIN {} ON FALSE LIMIT 1) AS one_row",
            identifier(&self.item.name),
            self.table
        )
    }

    /// Selects the [`Forms`].
    fn forms_of(&self, value: &str) -> String {
        let (text, charset) = (
            format!("CONVERT({value} USING utf8mb4)"),
            self.charset.as_deref().unwrap_or("binary"),
        );
        format!(
            "CAST({value} AS BINARY), CAST({text} AS BINARY), CAST(CONVERT({text} USING {charset}) AS BINARY)"
        )
    }

    /// The value as a literal: text where that gives the same bytes again. A server takes hexadecimal in the
    /// column's charset.
    fn literal(&self, (own, text, back): Forms) -> String {
        let is_text = self.charset.as_deref() != Some("binary") || own.is_ascii();
        let text = text.and_then(|text| String::from_utf8(text).ok());
        text.filter(|_| is_text && back.as_ref() == Some(&own))
            .map_or_else(|| in_hex(&own), |text| quoted(&text))
    }
}

impl TableDefinition {
    /// Each column of which the server has not told all, with a remark.
    pub fn doubts(&self) -> Vec<(&str, &str)> {
        const MEMBER: &str = "a ? in a member that no row holds may stand for an emoji, which MySQL 5.7 does not print; check the members in the target";
        let doubts = self.items.iter().flat_map(|item| {
            let is_marked =
                |at: &usize| item.members().get(*at).is_some_and(|member| member.contains('?'));
            let member = item.unknown_members.iter().any(is_marked).then_some(MEMBER);
            member.into_iter().chain(item.doubt.as_deref()).map(|doubt| (item.name.as_str(), doubt))
        });
        doubts.collect()
    }

    /// Any ALTER TABLE rounds a FLOAT default to six digits, unless it ends with these clauses.
    pub fn clauses_that_keep_defaults(&self) -> String {
        let clause = |column: &Item| {
            let value = column.long_float_default()?;
            Some(format!(", ALTER COLUMN {} SET DEFAULT {value}", identifier(&column.name)))
        };
        self.items.iter().filter_map(clause).collect()
    }

    /// Takes from `other` each member that this server has not told, if it would print it alike.
    pub(crate) fn assume_members_of(&mut self, other: &Self) {
        for item in self.items.iter_mut().filter(|item| !item.unknown_members.is_empty()) {
            let Some(theirs) = other.column(&item.name) else { continue };
            let (known, texts) = (theirs.member_literals(), theirs.members());
            for (at, own) in item.member_literals().into_iter().enumerate().rev() {
                let printed = |letter: char| if is_wide(letter) { '?' } else { letter };
                let is_alike = |known: &Literal| {
                    known
                        .text()
                        .is_none_or(|text| Some(text.chars().map(printed).collect()) == own.text())
                };
                if item.unknown_members.contains(&at)
                    && known.get(at).is_some_and(is_alike)
                    && let Some(text) = texts.get(at)
                {
                    item.sql.replace(own.range, text);
                }
            }
        }
    }
}

impl Item {
    /// Members that are printed alike would be refused as duplicates.
    pub(crate) fn number_unknown_members(&mut self) {
        let members = self.member_literals();
        for (at, own) in members.iter().enumerate().rev() {
            let is_repeated = members.iter().filter(|other| other.bytes == own.bytes).count() > 1;
            if let Some(text) =
                own.text().filter(|_| is_repeated && self.unknown_members.contains(&at))
            {
                self.sql.replace(own.range.clone(), &quoted(&format!("{text}{}", at + 1)));
            }
        }
    }

    /// The default of a FLOAT, if six digits do not give it.
    fn long_float_default(&self) -> Option<String> {
        let value = self.sql.after(&["DEFAULT"]).filter(|_| self.type_name() == "float")?;
        (value.kind == Kind::Text && value.text.contains('e')).then(|| value.text.clone())
    }

    /// The item's values that a server could take for others, each in its plain form.
    pub(crate) fn delicate_values(&self) -> Vec<String> {
        let sql = &self.sql;
        let is_delicate = |literal: &Literal| {
            let (start, text) = (literal.range.start, literal.text());
            let is_comment = start > 0 && sql.0[start - 1].is("COMMENT");
            let is_basic = text.as_ref().is_some_and(|text| !text.contains(is_wide));
            let is_ascii = text.map_or(literal.bytes.is_ascii(), |text| text.is_ascii());
            !is_comment && !is_ascii && (!is_basic || self.is_in_expression(literal))
        };
        Literal::all(sql)
            .into_iter()
            .filter(is_delicate)
            .map(|literal| literal.plain_form())
            .chain(self.long_float_default())
            .collect()
    }
}
