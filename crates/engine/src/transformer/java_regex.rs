//! Java's regular expressions, rewritten where Rust's would match different text.

use fancy_regex::Regex;

/// Java's classes are ASCII, where Rust's take all of Unicode.
const CLASSES: [(&str, &str, &str); 15] = [
    ("d", "D", "digit"),
    ("w", "W", "word"),
    ("s", "S", "space"),
    ("p{Alpha}", "P{Alpha}", "alpha"),
    ("p{Alnum}", "P{Alnum}", "alnum"),
    ("p{ASCII}", "P{ASCII}", "ascii"),
    ("p{Blank}", "P{Blank}", "blank"),
    ("p{Cntrl}", "P{Cntrl}", "cntrl"),
    ("p{Digit}", "P{Digit}", "digit"),
    ("p{Graph}", "P{Graph}", "graph"),
    ("p{Lower}", "P{Lower}", "lower"),
    ("p{Print}", "P{Print}", "print"),
    ("p{Punct}", "P{Punct}", "punct"),
    ("p{Space}", "P{Space}", "space"),
    ("p{Upper}", "P{Upper}", "upper"),
];
/// Escapes that Rust lacks or reads otherwise.
const OTHERS: [(&str, &str); 6] = [
    ("h", r"[\t\x{180E}\p{Zs}]"),
    ("H", r"[^\t\x{180E}\p{Zs}]"),
    ("v", r"[\n-\r\x{85}\x{2028}\x{2029}]"),
    ("V", r"[^\n-\r\x{85}\x{2028}\x{2029}]"),
    ("p{InBasicLatin}", "[[:ascii:]]"),
    ("p{InCJKUnifiedIdeographs}", r"[\x{4E00}-\x{9FFF}]"),
];
const JAVA_DOT: &str = r"[^\n\r\x{85}\x{2028}\x{2029}]";

/// A pattern that, like `String.matches`, must cover the whole text.
pub fn whole_text(java: &str) -> Result<Regex, String> {
    let has_flag = |flag| {
        java.split("(?")
            .skip(1)
            .any(|group| group.chars().take_while(char::is_ascii_alphabetic).any(|c| c == flag))
    };
    let (dot_matches_all, folds_unicode) = (has_flag('s'), has_flag('u'));
    let (mut rust, mut rest, mut class_depth) = (String::new(), java, 0usize);
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        match c {
            '\\' => rest = translate_escape(rest, &mut rust),
            '.' if class_depth == 0 && !dot_matches_all => rust.push_str(JAVA_DOT),
            // Without the u flag, Java ignores the case of ASCII letters only.
            _ if class_depth == 0 && !c.is_ascii() && !folds_unicode => {
                rust.push_str(&format!("(?-i:{c})"))
            }
            _ => {
                class_depth =
                    (class_depth + usize::from(c == '[')).saturating_sub(usize::from(c == ']'));
                rust.push(c);
            }
        }
    }
    Regex::new(&format!(r"\A(?:{rust})\z"))
        .map_err(|error| format!("the regular expression is wrong, or uses a form that is not supported ({error}); write it more simply"))
}

/// Translates the escape that `text` starts with, after its backslash, and returns the rest.
fn translate_escape<'a>(text: &'a str, rust: &mut String) -> &'a str {
    if let Some(quoted) = text.strip_prefix('Q') {
        let (literal, rest) = quoted.split_once(r"\E").unwrap_or((quoted, ""));
        rust.push_str(&fancy_regex::escape(literal));
        return rest;
    }
    if let Some((rest, class)) =
        OTHERS.iter().find_map(|(spelling, class)| Some((text.strip_prefix(spelling)?, class)))
    {
        rust.push_str(class);
        return rest;
    }
    for (within, outside, name) in CLASSES {
        for (spelling, negation) in [(within, ""), (outside, "^")] {
            if let Some(rest) = text.strip_prefix(spelling) {
                rust.push_str(&format!("[{negation}[:{name}:]]"));
                return rest;
            }
        }
    }
    let mut chars = text.chars();
    match chars.next() {
        // Rust reads an escaped `<` or `>` as a word boundary.
        Some(c @ ('<' | '>')) => rust.push(c),
        escaped => rust.extend(std::iter::once('\\').chain(escaped)),
    }
    chars.as_str()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_what_java_matches() {
        for (pattern, text, expected) in [
            (r"\w+", "ab_1", true),
            (r"\w+", "中文", false),
            (r"[\d.]+", "1.5", true),
            (r"[^\d]", "１", true),
            (r"[\u4e00-\u9fa5]+", "中文", true),
            ("a|b", "ab", false),
            (r"a\hb", "a1b", false),
            ("(?i)aé", "Aé", true),
            ("(?i)é", "É", false),
            (r"\p{InCJKUnifiedIdeographs}+", "中文", true),
            ("a.b", "a\rb", false),
            ("(?s)a.b", "a\nb", true),
            (r"\Qa.b\E\<", "a.b<", true),
            ("(?!x).*", "xy", false),
        ] {
            assert_eq!(whole_text(pattern).unwrap().is_match(text).unwrap(), expected, "{pattern}");
        }
    }
}
