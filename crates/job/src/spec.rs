//! The outline of a job. Each plugin reads its own `parameter`.

use crate::diagnostic::Diagnostics;
use crate::node::Node;
use crate::settings::Settings;

const MAX_ENTRIES: usize = 100_000;

pub struct JobSpec<'a> {
    pub settings: Settings,
    pub contents: Vec<Content<'a>>,
    /// In words, the entries that follow the first and are left out.
    pub skipped_entries: Vec<String>,
    /// `common.column`: date formats, time zone and encoding.
    pub column_formats: Node<'a>,
}

pub struct Content<'a> {
    pub reader: Option<PluginSpec<'a>>,
    pub writer: Option<PluginSpec<'a>>,
    pub transformers: Vec<PluginSpec<'a>>,
}

pub struct PluginSpec<'a> {
    pub name: &'a str,
    pub name_node: Node<'a>,
    pub parameter: Node<'a>,
}

impl<'a> JobSpec<'a> {
    /// Reads the first `content` entry only, as Java DataX does, unless `all_content` is set.
    pub fn read(root: &Node<'a>, all_content: bool) -> Self {
        root.expect_keys(&["job", "core", "common", "entry"]);
        let job =
            root.section("job", &["setting", "content", "preHandler", "postHandler", "jobInfo"]);
        for handler in ["preHandler", "postHandler"].map(|name| job.key(name)) {
            if handler.key("pluginName").is_set() {
                handler.warn("Java handlers are not run; move the work to preSql or postSql");
            }
        }
        let content = job.key("content");
        let mut count = content.items().len();
        if count == 0 {
            content.missing("a list with one {\"reader\": ..., \"writer\": ...} entry");
        } else if count > 1 && !all_content {
            content.warn(format_args!(
                "has {count} entries and only the first runs; pass --all-content to run them all"
            ));
            count = 1;
        } else if count > MAX_ENTRIES {
            content.error(format_args!(
                "has {count} entries, and the limit is {MAX_ENTRIES}; split the job"
            ));
            count = 0;
        }
        Self {
            settings: Settings::read(&job, &root.key("core")),
            contents: content.items().take(count).map(|entry| Content::read(&entry)).collect(),
            skipped_entries: content
                .items()
                .skip(count)
                .take(MAX_ENTRIES)
                .map(|entry| in_words(&entry))
                .collect(),
            column_formats: root.section("common", &["column"]).key("column"),
        }
    }
}

impl<'a> Content<'a> {
    fn read(entry: &Node<'a>) -> Self {
        entry.expect_keys(&["reader", "writer", "transformer"]);
        Self {
            reader: PluginSpec::read(&entry.key("reader")),
            writer: PluginSpec::read(&entry.key("writer")),
            transformers: entry
                .key("transformer")
                .items()
                .filter_map(|item| PluginSpec::read(&item))
                .collect(),
        }
    }
}

impl<'a> PluginSpec<'a> {
    fn read(node: &Node<'a>) -> Option<Self> {
        if !node.is_object() {
            node.missing("{\"name\": ..., \"parameter\": {...}}");
            return None;
        }
        node.expect_keys(&["name", "parameter"]);
        let name_node = node.key("name");
        let name = name_node.required("the plugin's name")?;
        Some(Self { name, name_node, parameter: node.key("parameter") })
    }

    pub fn refuse(&self, supported: &[&str]) {
        self.name_node.error(format_args!(
            "{} is not supported; use one of {}",
            self.name,
            supported.join(", ")
        ));
    }
}

fn in_words(entry: &Node<'_>) -> String {
    let ignored = Diagnostics::default();
    let connections = entry.detached(&ignored).key("writer").key("parameter").key("connection");
    match connections
        .items()
        .flat_map(|connection| connection.key("table").texts())
        .collect::<Vec<_>>()
        .join(", ")
    {
        tables if tables.is_empty() => entry.path().to_owned(),
        tables => format!("{tables} of {}", entry.path()),
    }
}
