//! The jobs in `configs/`, moved from the docker-compose pair to other databases.

use anyhow::Result;
use serde_json::Value;

use crate::client::Database;

pub fn example_job(text: &str, source: &Database, target: &Database) -> Result<String> {
    let mut job: Value = serde_json::from_str(text)?;
    for (side, database, port) in [("reader", source, 13306), ("writer", target, 13307)] {
        let parameter = &mut job["job"]["content"][0][side]["parameter"];
        if parameter.get("connection").is_some() {
            let url = parameter["connection"][0]["jdbcUrl"].to_string();
            let fits = url.contains(&format!("//127.0.0.1:{port}/shop?"))
                && parameter["username"] == "datax"
                && parameter["password"] == "datax";
            anyhow::ensure!(fits, "the example's {side} does not fit docker-compose.yml");
            parameter["connection"][0]["jdbcUrl"] = database.jdbc_url().into();
            parameter["username"] = database.address.user.clone().into();
            parameter["password"] = database.address.password.clone().into();
        }
    }
    Ok(job.to_string())
}
