//! txtfilereader, txtfilewriter, hdfsreader and hdfswriter.
//!
//! One [`reader`] and one [`writer`] put a format, [`text`] or `columnar`, over a [`storage`]. The
//! plugins in [`txtfile`] and `hdfs` only read a job's keys into their settings.

#[cfg(feature = "hadoop")]
mod columnar;
mod compression;
mod decimal;
#[cfg(feature = "hadoop")]
mod hdfs;
#[cfg(feature = "hadoop")]
mod hive;
mod reader;
mod storage;
mod text;
mod thread;
mod txtfile;
mod writer;

use datax_engine::api::Plugin;

pub const PLUGIN: Plugin = Plugin {
    readers: &[
        txtfile::READER,
        #[cfg(feature = "hadoop")]
        hdfs::READER,
    ],
    writers: &[
        txtfile::WRITER,
        #[cfg(feature = "hadoop")]
        hdfs::WRITER,
    ],
    add_services: None,
};
