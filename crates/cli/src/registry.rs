//! Every plugin. A new one needs its line here, and nothing else outside its own crate.

use datax_engine::api::Plugin;

pub const PLUGINS: &[Plugin] = &[
    datax_mysql::PLUGIN,
    datax_stream::PLUGIN,
    datax_files::PLUGIN,
    // These plugins have no reader or writer, and serve jobs from MySQL to MySQL.
    datax_verify::PLUGIN,
    datax_database::guard::jobs::PLUGIN,
];
