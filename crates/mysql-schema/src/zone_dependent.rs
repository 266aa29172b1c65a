//! What a table computes from a TIMESTAMP and keeps. The server computes it in the zone of the
//! session that writes the row, which for a copy, a repair and a follower is UTC.

use datax_mysql_client::sql::tokens::Kind;
use datax_mysql_client::sql::{Sql, identifier};
use datax_mysql_client::{Connection, DbResult};

use crate::table::{Item, ItemKind, TableDefinition};

/// A stored or indexed generated column, or an index on an expression.
pub struct ZoneDependent {
    pub name: String,
    pub is_column: bool,
    is_stored: bool,
    /// For a session in UTC on the source: the condition that a row would get another value.
    pub changes: String,
}

impl ZoneDependent {
    /// The zone-dependent columns of `table`, which is quoted.
    pub async fn list(conn: &mut Connection, table: &str) -> DbResult<Vec<Self>> {
        let definition = TableDefinition::outline(conn, table).await?;
        Ok(definition.map(|table| table.zone_dependents()).unwrap_or_default())
    }

    /// Follows its name. A followed table must be defined as in the source.
    pub fn refusal(&self, is_followed: bool) -> String {
        let remedy = match self.is_stored {
            true if is_followed => {
                "make it a plain column in the source, or leave the table out with --exclude and copy it after the cutover. If the table is followed already, add --restart too"
            }
            true => {
                "give the target's table a plain column in its place, which gets the source's values"
            }
            false => "give the target's table no index on it until the rows are in",
        };
        format!(
            "depends on the session's time zone, and would get other values than in the source, as rows are written in UTC; {remedy}"
        )
    }
}

impl TableDefinition {
    pub fn zone_dependents(&self) -> Vec<ZoneDependent> {
        let mut found = Vec::new();
        for column in self.of_kind(ItemKind::Column) {
            let Some(expression) = expression(column) else { continue };
            let is_timestamp = column.type_name() == "timestamp";
            if !is_timestamp && self.in_servers_zone(&expression).is_none() {
                continue;
            }
            let (name, is_stored) = (identifier(&column.name), column.sql.has(&["STORED"]));
            let (kept, computed) = if is_stored {
                (name, expression.to_string())
            } else if self
                .keys()
                .any(|key| key.sql.names().iter().skip(1).any(|part| *part == column.name))
            {
                let local = self.in_servers_zone(&expression).unwrap_or(expression.to_string());
                (if is_timestamp { shifted(&name) } else { name }, local)
            } else {
                continue;
            };
            let changes = differ(column, &kept, &computed);
            found.push(ZoneDependent {
                name: column.name.clone(),
                is_column: true,
                is_stored,
                changes,
            });
        }
        for key in self.keys() {
            let parts = key.sql.parentheses(0).map(|list| key.sql.list(list)).unwrap_or_default();
            for part in parts.iter().filter(|part| part.matches_at(0, &["("])) {
                let Some(expression) = part.parentheses(0).map(|range| part.part(range)) else {
                    continue;
                };
                found.extend(self.in_servers_zone(&expression).map(|local| ZoneDependent {
                    name: key.name.clone(),
                    is_column: false,
                    is_stored: false,
                    changes: format!("NOT ({expression} <=> {local})"),
                }));
            }
        }
        found
    }

    /// Whether an expression on its columns reads the session's time zone.
    pub fn depends_on_zone(&self, expression: &str) -> bool {
        self.in_servers_zone(&Sql::scan(expression)).is_some()
    }

    fn keys(&self) -> impl Iterator<Item = &Item> {
        use ItemKind::{Key, PrimaryKey, UniqueKey};
        self.items.iter().filter(|item| matches!(item.kind, PrimaryKey | UniqueKey | Key))
    }

    /// What gives a session in UTC the value that the server's own zone gives. `None` if no zone matters.
    fn in_servers_zone(&self, sql: &Sql) -> Option<String> {
        let (mut local, mut is_changed) = (sql.clone(), false);
        for (at, token) in sql.0.iter().enumerate().rev() {
            let is_instant = at >= 2 && sql.matches_at(at - 2, &["UNIX_TIMESTAMP", "("]);
            let column = self.column(&token.name()).filter(|_| token.kind == Kind::Name);
            let (range, text) = match column {
                Some(column) if column.type_name() == "timestamp" && !is_instant => {
                    (at..at + 1, shifted(&token.text))
                }
                // A generated column can use only those before it, so this ends.
                Some(column) => match expression(column).and_then(|sql| self.in_servers_zone(&sql))
                {
                    Some(text) => (at..at + 1, text),
                    None => continue,
                },
                None if sql.matches_at(at, &["FROM_UNIXTIME", "("]) => {
                    let arguments = local.parentheses(at)?;
                    let list = local.list(arguments.clone());
                    let time = shifted(&format!("FROM_UNIXTIME({})", list.first()?));
                    let text = list
                        .get(1)
                        .map_or(time.clone(), |format| format!("DATE_FORMAT({time}, {format})"));
                    (at..arguments.end, text)
                }
                None => continue,
            };
            local.replace(range, &text);
            is_changed = true;
        }
        is_changed.then(|| local.to_string())
    }
}

/// A generated column's, with its parentheses.
fn expression(column: &Item) -> Option<Sql> {
    let start = column.sql.find(&["GENERATED", "ALWAYS", "AS", "("])?.start;
    Some(column.sql.part(column.sql.parentheses(start)?))
}

/// A zero date stays as it is.
fn shifted(time: &str) -> String {
    format!("IFNULL(CONVERT_TZ({time}, '+00:00', @@global.time_zone), {time})")
}

/// The condition that the `column` would store the `computed` value as another than the `kept` one.
fn differ(column: &Item, kept: &str, computed: &str) -> String {
    let size = column.sql.parentheses(0).filter(|range| range.start == 2);
    let size = size.map(|range| column.sql.part(range).to_string()).unwrap_or_default();
    let cast = match column.type_name().as_str() {
        "timestamp" => format!("DATETIME{size}"),
        name @ ("date" | "datetime" | "time" | "decimal") => format!("{name}{size}"),
        name if name.ends_with("int") && !name.ends_with("point")
            || name == "bit"
            || name == "year" =>
        {
            "DECIMAL(65)".to_owned()
        }
        "float" => {
            return format!(
                "NOT IFNULL(ABS({kept} - {computed}) <= ABS({kept}) * 1e-7, {kept} <=> {computed})"
            );
        }
        _ => {
            let text = |value| format!("CAST(RTRIM(CONVERT({value} USING utf8mb4)) AS BINARY)");
            return format!("NOT ({} <=> {})", text(kept), text(computed));
        }
    };
    format!("NOT ({kept} <=> {computed} OR CAST({computed} AS {cast}) <=> {kept})")
}
