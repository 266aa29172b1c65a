//! Every command accepts the global flags, as scripts may pass them. Its help shows only those that
//! have an effect there.

/// By id.
const EVERYWHERE: &[&str] = &["loglevel"];
const MOVING_ROWS: &[&str] = &[
    "no_snapshot",
    "verify",
    "use_checksums",
    "dirty_file",
    "retry_window",
    "report",
    "metrics_file",
    "log_format",
];
const ON_ONE_MACHINE: &[&str] =
    &["resume", "restart", "resume_max_age", "snapshot", "max_threads_running"];

fn applies(command: &str, flag: &str) -> bool {
    let lists: &[&[&str]] = match command {
        "run" => return !["reader", "writer"].contains(&flag),
        "copy" => &[EVERYWHERE, MOVING_ROWS, ON_ONE_MACHINE],
        "cluster" => &[EVERYWHERE, MOVING_ROWS, &["params", "create_table", "jobid"]],
        "plan" => &[EVERYWHERE, &["params", "all_content", "resume"]],
        "check" => &[
            EVERYWHERE,
            &["params", "all_content", "create_table", "resume", "snapshot", "verify"],
        ],
        "verify" => &[
            EVERYWHERE,
            &[
                "params",
                "all_content",
                "snapshot",
                "use_checksums",
                "restart",
                "max_threads_running",
                "retry_window",
                "report",
                "log_format",
            ],
        ],
        "status" | "cutover" => &[EVERYWHERE],
        _ => &[],
    };
    flag == "version" || lists.iter().any(|list| list.contains(&flag))
}

pub fn hide_unused_flags(root: clap::Command) -> clap::Command {
    let globals: Vec<_> =
        root.get_arguments().filter(|flag| flag.is_global_set()).cloned().collect();
    root.mut_subcommands(|command| {
        let name = command.get_name().to_owned();
        let unused = globals.iter().filter(|flag| !applies(&name, flag.get_id().as_str()));
        // A command's own flag takes the place of the global one with its id.
        command.args(unused.map(|flag| flag.clone().hide(true)))
    })
}
