//! DataX's built-in transformers, applied in order to each record.

mod filter;
mod java_regex;
mod rewrite;

use std::sync::Arc;
use std::time::Instant;

use datax_job::{Diagnostics, PluginSpec};
use datax_record::{Charset, Column, ColumnType, Formats, Row, Rows, Schema, Value};

use crate::api::{Counters, DirtyRecord, Side, Source, check_row_bytes};
use filter::Filter;
use rewrite::Rewrite;

const NAMES: [&str; 5] = ["dx_substr", "dx_pad", "dx_replace", "dx_filter", "dx_digest"];

pub struct Transformers {
    steps: Vec<Step>,
    formats: Arc<Formats>,
    rewritten_column: Column,
}

struct Step {
    name: String,
    index_path: String,
    column: usize,
    /// As in Java DataX, wrong paras make each record dirty rather than fail the job.
    action: Result<Action, String>,
}

enum Action {
    Rewrite(Rewrite),
    Filter(Filter),
}

/// A record's rewritten cells; the outer `None` is a cell left as it was read.
type Rewritten = [Option<Option<String>>];

impl Transformers {
    pub fn read(specs: &[PluginSpec<'_>], formats: Arc<Formats>) -> Self {
        let rewritten_column = Column::new("", ColumnType::Text(Charset::Utf8));
        let steps = specs.iter().filter_map(Step::read).collect();
        let transformers = Self { steps, formats, rewritten_column };
        if let Some(last) = specs.last() {
            last.parameter.accept(check_row_bytes(transformers.added_bytes()));
        }
        transformers
    }

    /// About the most bytes that the transformers add to a row.
    pub(crate) fn added_bytes(&self) -> usize {
        let added = |step: &Step| match &step.action {
            Ok(Action::Rewrite(rewrite)) => rewrite.added_bytes(),
            _ => 0,
        };
        self.steps.iter().map(added).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// Checks the steps against a source, and gives it the columns that the writer will see.
    pub(crate) fn check(&self, source: &mut Source, problems: &Diagnostics) {
        if self.is_empty() || source.schema.is_empty() {
            return;
        }
        for step in &self.steps {
            match step.column_of(&source.schema) {
                Err(message) => problems.error("", message),
                Ok(column) if column.kind.is_temporal() && source.shifted_zone.is_some() => {
                    problems.error(
                        &step.index_path,
                        "Java would shift this date by the reader's serverTimezone; \
                     remove useTimezone and useLegacyDatetimeCode, or set common.column.timeZone to that zone",
                    )
                }
                Ok(_) => {}
            }
        }
        source.schema = self.output_schema(&source.schema);
    }

    /// Returns the rows that go on, the refused ones, and the transformers' own counters.
    pub(crate) fn apply(&self, input: Rows) -> Result<(Rows, Vec<DirtyRecord>, Counters), String> {
        let (mut dirty, mut counters) = (Vec::new(), Counters::default());
        if self.is_empty() || input.is_empty() {
            return Ok((input, dirty, counters));
        }
        let started = Instant::now();
        let schema = input.schema();
        self.steps.iter().try_for_each(|step| step.column_of(schema).map(drop))?;
        let mut output = Rows::new(self.output_schema(schema));
        let mut rewritten = vec![None; schema.len()];
        for row in input.iter() {
            rewritten.fill(None);
            match self.transform(schema, row, &mut rewritten) {
                Ok(true) => (0..schema.len())
                    .try_for_each(|at| output.push(self.cell(schema, row, &rewritten, at).1))
                    .map_err(|error| error.to_string())?,
                Ok(false) => counters.filtered += 1,
                Err((failed, reason)) => {
                    let record = self.refused(schema, row, &rewritten, failed)?;
                    dirty.push(DirtyRecord { side: Side::Reader, reason, record });
                }
            }
        }
        counters.transformer_failed = dirty.len() as u64;
        counters.transformed = input.len() as u64 - counters.transformer_failed;
        counters.transformer_time = started.elapsed();
        Ok((output, dirty, counters))
    }

    /// Returns whether the record is kept, or which step has failed and why.
    fn transform(
        &self,
        schema: &Schema,
        row: Row<'_>,
        rewritten: &mut Rewritten,
    ) -> Result<bool, (usize, String)> {
        for (at, step) in self.steps.iter().enumerate() {
            if !self
                .take_step(step, schema, row, rewritten)
                .map_err(|reason| (at, format!("{}: {reason}", step.name)))?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn take_step(
        &self,
        step: &Step,
        schema: &Schema,
        row: Row<'_>,
        rewritten: &mut Rewritten,
    ) -> Result<bool, String> {
        let (column, value) = self.cell(schema, row, rewritten, step.column);
        match step.action.as_ref()? {
            Action::Filter(filter) => return Ok(!filter.drops(column, value, &self.formats)?),
            Action::Rewrite(rewrite) => {
                let text = self.formats.text(column, value)?;
                rewritten[step.column] = Some(rewrite.apply(text.as_deref())?);
            }
        }
        Ok(true)
    }

    /// The record as a log may show it: rewritten so far, and with every digest, as those hide values.
    fn refused(
        &self,
        schema: &Schema,
        row: Row<'_>,
        rewritten: &Rewritten,
        failed: usize,
    ) -> Result<Rows, String> {
        let mut rewritten = rewritten.to_vec();
        for step in self.steps[failed..].iter().filter(|step| step.name == "dx_digest") {
            if self.take_step(step, schema, row, &mut rewritten).is_err() {
                rewritten[step.column] = Some(None);
            }
        }
        let cells = (0..schema.len()).map(|at| (at, self.cell(schema, row, &rewritten, at)));
        let columns: Vec<_> = cells
            .clone()
            .map(|(at, (column, _))| Column { name: schema[at].name.clone(), ..column.clone() })
            .collect();
        let mut record = Rows::new(columns.into());
        cells
            .into_iter()
            .try_for_each(|(_, (_, value))| record.push(value))
            .map_err(|error| error.to_string())?;
        Ok(record)
    }

    fn cell<'a>(
        &'a self,
        schema: &'a Schema,
        row: Row<'a>,
        rewritten: &'a Rewritten,
        at: usize,
    ) -> (&'a Column, Value<'a>) {
        match &rewritten[at] {
            None => (&schema[at], row.value(at)),
            Some(text) => (
                &self.rewritten_column,
                text.as_ref().map_or(Value::Null, |text| Value::Bytes(text.as_bytes())),
            ),
        }
    }

    fn output_schema(&self, input: &Schema) -> Arc<Schema> {
        let mut columns = input.to_vec();
        for step in self.steps.iter().filter(|step| matches!(step.action, Ok(Action::Rewrite(_)))) {
            if let Some(column) = columns.get_mut(step.column) {
                *column = Column { name: column.name.clone(), ..self.rewritten_column.clone() };
            }
        }
        columns.into()
    }
}

impl Step {
    fn read(spec: &PluginSpec<'_>) -> Option<Self> {
        if spec.name == "dx_groovy" {
            spec.name_node
                .error("dx_groovy is not supported; do the same work in the reader's querySql");
            return None;
        } else if !NAMES.contains(&spec.name) {
            spec.refuse(&NAMES);
            return None;
        }
        spec.parameter.expect_keys(&["columnIndex", "paras", "code", "extraPackage"]);
        let paras_node = spec.parameter.key("paras");
        let paras: Vec<_> =
            paras_node.items().map(|item| item.text().unwrap_or_default()).collect();
        let action = match spec.name {
            "dx_filter" => Filter::new(&paras).map(Action::Filter),
            name => Rewrite::new(name, &paras).map(Action::Rewrite),
        };
        // Java may well accept a pattern that we cannot, and would then keep the records.
        let is_pattern = matches!(
            paras[..],
            [operator, pattern] if operator.to_lowercase().ends_with("like") && !pattern.is_empty()
        );
        if let (Err(reason), true) = (&action, is_pattern) {
            paras_node.error(reason);
        } else if let Err(reason) = &action {
            paras_node.warn(format_args!("{reason}; every record will be dirty"));
        }
        let index = spec.parameter.key("columnIndex");
        index.required("the column's position, from 0")?;
        let column = index.integer(0..=i32::MAX.into())? as usize;
        Some(Self {
            name: spec.name.to_owned(),
            index_path: index.path().to_owned(),
            column,
            action,
        })
    }

    fn column_of<'a>(&self, schema: &'a Schema) -> Result<&'a Column, String> {
        schema.get(self.column).ok_or_else(|| {
            format!(
                "{}: is {}, but the reader yields {} columns; count from 0",
                self.index_path,
                self.column,
                schema.len()
            )
        })
    }
}
