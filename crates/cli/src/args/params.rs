//! Variables from `-p` and `--jvm`. datax.py pastes both into a shell command, so they are split
//! into words as a shell would.

use datax_job::Variables;

pub fn variables(jvm: Option<&str>, params: Option<&str>) -> Result<Variables, String> {
    let mut variables = Variables::default();
    for word in words(jvm.unwrap_or_default(), "--jvm")? {
        variables.define(&word);
    }
    for word in words(params.unwrap_or_default(), "-p")? {
        // Other JVM options are harmless; a bare word is the rest of a value that lost its quotes.
        if !variables.define(&word) && !word.is_empty() && !word.starts_with('-') {
            return Err(
                "-p holds a word that is not -Dname=value; put quotes around a value with spaces"
                    .to_owned(),
            );
        }
    }
    Ok(variables)
}

fn words(text: &str, flag: &str) -> Result<Vec<String>, String> {
    if runs_command(text) {
        return Err(format!(
            "{flag} holds $(...) or a backtick, which datax-rs does not run; \
             let the calling shell expand it, or put it in single quotes to keep it as text"
        ));
    }
    // datax-web sends all its options as one argument, each in literal double quotes, with every
    // space turned into `" "`.
    let is_datax_web = text.starts_with('"');
    let text = if is_datax_web {
        text.replace("\" \"", " ").replace("\" -p\"", " ").replace("\" -j\"", " ")
    } else {
        text.to_owned()
    };
    let words = shlex::split(&text).ok_or(format!("{flag} has a quote that is not closed"))?;
    Ok(if is_datax_web {
        words.iter().flat_map(|word| split_before_options(word)).collect()
    } else {
        words
    })
}

fn split_before_options(word: &str) -> Vec<String> {
    let mut parts: Vec<String> = Vec::new();
    for piece in word.split(' ') {
        match parts.last_mut() {
            Some(last) if !piece.starts_with("-D") && !piece.starts_with("-X") => {
                *last += &format!(" {piece}")
            }
            _ => parts.push(piece.to_owned()),
        }
    }
    parts.iter().map(|part| part.trim_end().to_owned()).collect()
}

fn runs_command(text: &str) -> bool {
    let (mut single, mut double, mut previous) = (false, false, ' ');
    text.chars().any(|c| {
        let escaped = previous == '\\' && !single;
        single ^= c == '\'' && !double && !escaped;
        double ^= c == '"' && !single && !escaped;
        let runs = !single && !escaped && (c == '`' || c == '(' && previous == '$');
        previous = if escaped { ' ' } else { c };
        runs
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expand(jvm: &str, params: &str) -> Result<String, String> {
        Ok(variables(Some(jvm), Some(params))?.substitute("$a|$b", &Default::default()).unwrap())
    }

    #[test]
    fn words_are_split_as_by_a_shell() {
        assert_eq!(expand("-Xmx1G -Da=1 -Db=1", "-Db='x y'").unwrap(), "1|x y");
        assert_eq!(expand("", "-Da='`c`' -Db=\\$(x)").unwrap(), "`c`|$(x)");
    }

    #[test]
    fn datax_webs_one_argument_keeps_its_values_whole() {
        let spaced = r#""-Xms2G" "-Xmx2G"" "-p"-Da='2024-01-21" "08:00:00'" "-Db=3""#;
        assert_eq!(expand(spaced, "").unwrap(), "'2024-01-21 08:00:00'|3");
        assert_eq!(expand(r#""-Xms2G -Xmx2G" -p"-Da=1 -Db=3""#, "").unwrap(), "1|3");
        assert_eq!(expand("", r#""-Da=1" "-Db=3""#).unwrap(), "1|3");
    }

    #[test]
    fn what_a_shell_would_change_is_refused_unquoted() {
        for params in ["-Da=$(hunter2)", "-Da=\"`hunter2`\"", "-Da='hunter2", "-Da=1 hunter2"] {
            assert!(!expand("", params).unwrap_err().contains("hunter2"), "{params}");
        }
    }
}
