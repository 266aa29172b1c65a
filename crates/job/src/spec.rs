//! The outline of a job. Each plugin reads its own `parameter`.

use crate::node::Node;
use crate::settings::Settings;

const MAX_ENTRIES: usize = 100_000;

pub struct JobSpec<'a> {
    pub settings: Settings,
    pub contents: Vec<Content<'a>>,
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
    /// Several `content` entries are an error unless `all_content` is set.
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
        } else if (2..=MAX_ENTRIES).contains(&count) && !all_content {
            content.error(format_args!(
                "has {count} entries, of which Java DataX runs only the first; pass --all-content \
                 to run them all, or keep one entry in each job"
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
