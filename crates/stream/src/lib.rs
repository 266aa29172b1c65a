//! streamreader, which generates rows, and streamwriter, which prints them.

mod generator;
mod output_file;
mod reader;
mod writer;

use datax_engine::api::{Descriptor, Feature, Plugin};
use serde_json::json;

use reader::StreamReader;
use writer::StreamWriter;

pub const PLUGIN: Plugin = Plugin {
    readers: &[Descriptor {
        name: "streamreader",
        supports: &[Feature::Resume, Feature::Cluster],
        has_login: false,
        template: || json!({"sliceRecordCount": 10, "column": [{"type": "long", "random": "0,100"}]}),
        build: |context| Box::new(StreamReader::new(context.parameter, context.formats.clone())),
    }],
    writers: &[Descriptor {
        name: "streamwriter",
        supports: &[],
        has_login: false,
        template: || json!({"print": true}),
        build: |context| Box::new(StreamWriter::new(context.parameter, context.formats.clone())),
    }],
    add_services: None,
};
