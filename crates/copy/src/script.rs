//! `--dry-run`: the statements that a copy would run.

use datax_mysql_client::sql::identifier;
use datax_mysql_schema::ObjectKind;

use crate::before_rows::{drop_statement, emptying_statements};
use crate::database_copy::DatabaseCopy;
use crate::objects;
use crate::pending::PendingDdl;
use crate::request::IfExists;
use crate::table_copy::TableAction;

impl DatabaseCopy {
    pub fn script(&self) -> String {
        let (mut before, mut after) = (Vec::from_iter(self.database_statement()), Vec::new());
        before.extend([
            format!("USE {}", identifier(&self.request.target.database)),
            format!("SET {}", self.request.target.settings.join(", ")),
        ]);
        before.extend(
            self.target.replaced.keys().map(|name| format!("DROP TABLE {}", identifier(name))),
        );
        before.extend(self.sequences.iter().map(|sequence| sequence.statement.clone()));
        for table in &self.tables {
            let name = identifier(&table.name);
            let held = match &table.action {
                TableAction::Create(first) => {
                    before.push(first.statement(&name));
                    Some(first)
                }
                _ => self.target.tables.get(&table.name).map(|held| &held.definition),
            };
            before.extend(emptying_statements(table).into_iter().flatten());
            before.extend(table.triggers_to_drop.iter().map(drop_statement));
            let held = held.filter(|_| table.pending_ddl == Some(PendingDdl::KeysAndTriggers));
            let keys: Vec<_> = held
                .into_iter()
                .flat_map(|held| table.definition.keys_missing_in(held))
                .map(|key| key.addition())
                .collect();
            if !keys.is_empty() {
                after.push(format!("ALTER TABLE {name}\n  {}", keys.join(",\n  ")));
            }
        }
        let lines = |statements: Vec<String>| {
            statements.iter().map(|statement| format!("{statement};\n")).collect::<String>()
        };
        let mut script =
            format!("-- Before the rows\n{}\n-- After the rows\n{}", lines(before), lines(after));
        script += &self.accounts.creation_script();
        for object in &self.objects {
            let is_held = object.kind != ObjectKind::Trigger
                && objects::is_held(object, &self.target.listing);
            let replaces = self.request.if_exists == IfExists::Recreate;
            if is_held && replaces {
                script += &format!("{};\n", object.drop_statement());
            }
            match object.kind {
                _ if is_held && !replaces => {}
                ObjectKind::View => script += &format!("{};\n", object.statement()),
                _ => script += &format!("DELIMITER ;;\n{}\n;;\nDELIMITER ;\n", object.statement()),
            }
        }
        script + &self.accounts.grant_script()
    }
}
