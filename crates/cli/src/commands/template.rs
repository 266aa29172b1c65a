//! `-r READER -w WRITER`: a job to start from.

use datax_engine::api::Descriptor;
use datax_engine::{Error, Result};
use serde_json::json;

use crate::registry::PLUGINS;

pub fn print(reader: &str, writer: &str) -> Result<()> {
    let reader = template(reader, PLUGINS.iter().flat_map(|plugin| plugin.readers).collect())?;
    let writer = template(writer, PLUGINS.iter().flat_map(|plugin| plugin.writers).collect())?;
    let setting = json!({"speed": {"channel": 1}, "errorLimit": {"record": 0}});
    let job =
        json!({"job": {"setting": setting, "content": [{"reader": reader, "writer": writer}]}});
    crate::log::print(format_args!("{job:#}"));
    Ok(())
}

fn template<T: ?Sized>(name: &str, known: Vec<&Descriptor<T>>) -> Result<serde_json::Value> {
    let Some(descriptor) = known.iter().find(|descriptor| descriptor.name == name) else {
        let names: Vec<_> = known.iter().map(|descriptor| descriptor.name).collect();
        return Err(Error::fatal(format_args!(
            "{name} is not supported; use one of {}",
            names.join(", ")
        )));
    };
    Ok(json!({"name": name, "parameter": (descriptor.template)()}))
}
