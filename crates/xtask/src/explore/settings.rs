//! The global variables of a round.

use anyhow::Result;

use super::host::{Host, Pairing};
use super::random::{Choose, Rng};

/// Each variable's chance in percent, and its values. A server gets only variables that it has.
const VARIABLES: [(&str, u32, &str); 26] = [
    ("local_infile", 100, "0 1"),
    ("time_zone", 50, "'+05:30' '-08:00' '+13:00'"),
    ("character_set_server", 40, "latin1 gbk utf8mb4 sjis"),
    ("character_set_results", 10, "latin1"),
    ("explicit_defaults_for_timestamp", 40, "0 1"),
    ("max_sort_length", 30, "8 64"),
    ("sort_buffer_size", 10, "65536"),
    ("max_allowed_packet", 15, "1048576"),
    ("max_error_count", 15, "0"),
    ("sql_notes", 10, "0"),
    ("sql_select_limit", 8, "1 50"),
    ("sql_safe_updates", 5, "1"),
    ("sql_auto_is_null", 20, "1"),
    ("sql_buffer_result", 10, "1"),
    ("sql_quote_show_create", 15, "0"),
    ("sql_generate_invisible_primary_key", 10, "1"),
    ("autocommit", 15, "0"),
    ("completion_type", 10, "'CHAIN'"),
    ("unique_checks", 10, "0"),
    ("auto_increment_increment", 15, "7"),
    ("transaction_isolation", 25, "'READ-COMMITTED' 'READ-UNCOMMITTED' 'SERIALIZABLE'"),
    ("tx_isolation", 25, "'READ-COMMITTED' 'READ-UNCOMMITTED' 'SERIALIZABLE'"),
    ("default_storage_engine", 10, "MyISAM"),
    ("group_concat_max_len", 15, "4"),
    ("div_precision_increment", 10, "0"),
    ("optimizer_switch", 20, "'index_condition_pushdown=off' 'mrr=on,mrr_cost_based=off'"),
];

const MODES: &str = "ANSI_QUOTES NO_BACKSLASH_ESCAPES PAD_CHAR_TO_FULL_LENGTH PIPES_AS_CONCAT \
    STRICT_ALL_TABLES STRICT_TRANS_TABLES NO_ZERO_DATE NO_ZERO_IN_DATE ALLOW_INVALID_DATES \
    ONLY_FULL_GROUP_BY HIGH_NOT_PRECEDENCE NO_UNSIGNED_SUBTRACTION REAL_AS_FLOAT IGNORE_SPACE";

#[derive(Clone)]
pub struct Setting {
    pub on_source: bool,
    pub name: &'static str,
    pub value: String,
}

pub fn draw(rng: &mut Rng, pairing: Pairing) -> Vec<Setting> {
    let mut settings = draw_for(rng, pairing.source, true);
    if pairing.source.flavour != pairing.target.flavour {
        settings.extend(draw_for(rng, pairing.target, false));
    }
    settings
}

fn draw_for(rng: &mut Rng, host: &Host, on_source: bool) -> Vec<Setting> {
    let mut settings = Vec::new();
    for (name, chance, values) in VARIABLES {
        if rng.percent(chance) && host.variables.contains(name) {
            settings.push(Setting { on_source, name, value: rng.word(values).to_owned() });
        }
    }
    if rng.percent(80) {
        let own = if host.is_mariadb() { "EMPTY_STRING_IS_NULL TIME_ROUND_FRACTIONAL" } else { "" };
        let all = MODES.split_whitespace().chain(own.split_whitespace());
        let modes: Vec<_> = all.filter(|_| rng.percent(20)).collect();
        let value = format!("'{}'", modes.join(","));
        settings.push(Setting { on_source, name: "sql_mode", value });
    }
    settings
}

/// Runs `work` with the settings in force, and puts the defaults back.
pub fn with<T>(
    pairing: Pairing,
    settings: &[Setting],
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let mut clients = [pairing.target.server.connect()?, pairing.source.server.connect()?];
    let mut set = |setting: &Setting, value: &str| {
        clients[usize::from(setting.on_source)]
            .run(&format!("SET GLOBAL {} = {value}", setting.name))
    };
    settings.iter().try_for_each(|setting| set(setting, &setting.value))?;
    let result = work();
    settings.iter().try_for_each(|setting| set(setting, "DEFAULT"))?;
    result
}
