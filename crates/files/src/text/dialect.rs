//! How a text file separates and quotes its fields.

use datax_job::Node;

#[derive(Clone, Copy)]
pub struct Quoting {
    pub quote: u8,
    /// Whether a backslash escapes a quote, which is otherwise doubled.
    pub has_backslashes: bool,
}

#[derive(Clone)]
pub struct Dialect {
    pub delimiter: char,
    pub quoting: Option<Quoting>,
    /// Whether a quoted field may hold line breaks. False for Hive's text, in which a line is
    /// always a row.
    pub quotes_span_lines: bool,
    pub trims: bool,
    pub skips_blank_lines: bool,
    pub comment: Option<u8>,
}

pub fn one_character(node: &Node<'_>) -> Option<char> {
    let text = node.text()?;
    let refusal =
        |_| format!(r#"is {text:?}; give one character, such as "," or "\t" or "\u0001""#);
    node.accept(text.parse().map_err(refusal))
}

fn ascii_character(node: &Node<'_>) -> Option<u8> {
    let character = one_character(node)?;
    node.accept(
        character
            .is_ascii_graphic()
            .then_some(character as u8)
            .ok_or("must be a visible ASCII character"),
    )
}

impl Quoting {
    /// Reads `csvReaderConfig` or `csvWriterConfig`; `None` if it turns quotes off.
    pub fn read(config: &Node<'_>) -> Option<Self> {
        let (quote, mode) = (
            ascii_character(&config.key("textQualifier")).unwrap_or(b'"'),
            config.key("escapeMode"),
        );
        let quoting = Self { quote, has_backslashes: mode.integer(1..=2) == Some(2) };
        let is_used = config.key("useTextQualifier").boolean().unwrap_or(true);
        if !is_used && quoting.has_backslashes {
            mode.error(
                "2 is supported only inside quotes; leave out useTextQualifier or escapeMode",
            );
        }
        is_used.then_some(quoting)
    }
}

impl Dialect {
    pub fn read(parameter: &Node<'_>, quotes_span_lines: bool) -> Self {
        let config = parameter.section(
            "csvReaderConfig",
            &[
                "useTextQualifier",
                "textQualifier",
                "escapeMode",
                "trimWhitespace",
                "skipEmptyRecords",
                "useComments",
                "comment",
                "delimiter",
                "recordDelimiter",
                "safetySwitch",
                "caseSensitive",
                "captureRawRecord",
            ],
        );
        let line_end = config.key("recordDelimiter");
        if line_end.text().is_some_and(|text| !["\n", "\r", "\r\n"].contains(&text)) {
            line_end.error("is not supported; a record ends with LF, CR or CRLF");
        }
        let has_comments = config.key("useComments").boolean().unwrap_or(false);
        Self {
            delimiter: one_character(&config.key("delimiter"))
                .or(one_character(&parameter.key("fieldDelimiter")))
                .unwrap_or(','),
            quoting: Quoting::read(&config),
            quotes_span_lines,
            trims: config.key("trimWhitespace").boolean().unwrap_or(false),
            skips_blank_lines: config.key("skipEmptyRecords").boolean().unwrap_or(true),
            comment: has_comments.then(|| ascii_character(&config.key("comment")).unwrap_or(b'#')),
        }
    }
}
