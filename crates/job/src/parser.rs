//! Builds a [`Json`] straight from `jsonc_parser`'s tokens. That crate's own tree can take over
//! 100 bytes for each byte of a job, and its serde reader loses the text of numbers.

use compact_str::{CompactString, ToCompactString};
use indexmap::IndexMap;
use jsonc_parser::errors::ParseErrorKind;
use jsonc_parser::tokens::Token;
use jsonc_parser::{Scanner, ScannerOptions};

use crate::json::Json;

const MAX_DEPTH: usize = 512;

#[cfg_attr(test, derive(Debug, PartialEq))]
pub struct SyntaxError {
    pub offset: usize,
    pub message: String,
}

impl SyntaxError {
    fn new(offset: usize, kind: &ParseErrorKind) -> Self {
        let remedy = match kind {
            ParseErrorKind::NestingDepthExceeded => &format!("the limit is {MAX_DEPTH} levels"),
            ParseErrorKind::String(_) => "close the string, and write a backslash in it as \\\\",
            _ => "check the quotes, commas and brackets here, and that each variable has a value",
        };
        Self { offset, message: format!("not valid JSON ({kind}); {remedy}") }
    }
}

/// What a key means that an object has twice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repeats {
    /// As in Java, it keeps its first place and takes its last value.
    LastWins,
    Refused,
}

/// Parses JSON whose commas and key quotes are optional. `None` is a text without a value.
pub fn parse(text: &str, repeats: Repeats) -> Result<Option<Json>, SyntaxError> {
    let options = ScannerOptions {
        // JSON5 would turn the `\d` of a regular expression into `d` in silence.
        allow_extended_string_escapes: false,
        ..ScannerOptions::default()
    };
    let mut parser = Parser(Scanner::new(text, &options), repeats);
    let root = parser.token()?.map(|first| parser.value(first, 0)).transpose()?;
    match parser.token()? {
        None => Ok(root),
        Some(_) => parser.fail(ParseErrorKind::MultipleRootJsonValues),
    }
}

struct Parser<'a>(Scanner<'a>, Repeats);

impl<'a> Parser<'a> {
    fn value(&mut self, first: Token<'a>, depth: usize) -> Result<Json, SyntaxError> {
        match first {
            Token::Null => Ok(Json::Null),
            Token::String(text) => Ok(Json::Scalar(text.into())),
            Token::Number(text) => Ok(Json::Scalar(text.into())),
            Token::Boolean(flag) => Ok(Json::Scalar(flag.to_compact_string())),
            Token::OpenBracket | Token::OpenBrace if depth == MAX_DEPTH => {
                self.fail(ParseErrorKind::NestingDepthExceeded)
            }
            Token::OpenBracket => self.list(depth + 1),
            Token::OpenBrace => self.object(depth + 1),
            Token::CloseBracket => self.fail(ParseErrorKind::UnexpectedCloseBracket),
            Token::CloseBrace => self.fail(ParseErrorKind::UnexpectedCloseBrace),
            Token::Comma => self.fail(ParseErrorKind::UnexpectedComma),
            Token::Colon => self.fail(ParseErrorKind::UnexpectedColon),
            _ => self.fail(ParseErrorKind::UnexpectedWord),
        }
    }

    fn list(&mut self, depth: usize) -> Result<Json, SyntaxError> {
        let mut items = Vec::with_capacity(1);
        loop {
            match self.start_of_element(items.is_empty())? {
                None => return self.fail(ParseErrorKind::UnterminatedArray),
                Some(Token::CloseBracket) => return Ok(Json::List(items.into())),
                Some(first) => items.push(self.value(first, depth)?),
            }
        }
    }

    fn object(&mut self, depth: usize) -> Result<Json, SyntaxError> {
        let mut members = IndexMap::with_capacity(1);
        loop {
            let key: CompactString = match self.start_of_element(members.is_empty())? {
                None => return self.fail(ParseErrorKind::UnterminatedObject),
                Some(Token::CloseBrace) => return Ok(Json::Object(members.into_iter().collect())),
                Some(Token::String(text)) => text.into(),
                Some(
                    word @ (Token::Word(_) | Token::Number(_) | Token::Boolean(_) | Token::Null),
                ) => word.as_str().into(),
                Some(_) => return self.fail(ParseErrorKind::UnexpectedTokenInObject),
            };
            if self.1 == Repeats::Refused && members.contains_key(&key) {
                let message =
                    "this key is in its object twice; give it once, with all its rules".to_owned();
                return Err(SyntaxError { offset: self.0.token_start(), message });
            } else if self.token()? != Some(Token::Colon) {
                return self.fail(ParseErrorKind::ExpectedColonAfterObjectKey);
            }
            let Some(first) = self.token()? else {
                return self.fail(ParseErrorKind::ExpectedObjectValue);
            };
            members.insert(key, self.value(first, depth)?);
        }
    }

    fn start_of_element(&mut self, is_first: bool) -> Result<Option<Token<'a>>, SyntaxError> {
        match self.token()? {
            Some(Token::Comma) if !is_first => self.token(),
            other => Ok(other),
        }
    }

    fn token(&mut self) -> Result<Option<Token<'a>>, SyntaxError> {
        loop {
            match self.0.scan() {
                Ok(Some(Token::CommentLine(_) | Token::CommentBlock(_))) => {}
                Ok(token) => return Ok(token),
                Err(error) => return Err(SyntaxError::new(error.range().start, error.kind())),
            }
        }
    }

    fn fail<T>(&self, kind: ParseErrorKind) -> Result<T, SyntaxError> {
        Err(SyntaxError::new(self.0.token_start(), &kind))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_accepts_and_refuses_what_the_librarys_parser_does() {
        const TOKENS: [&str; 9] = ["{", "}", "[", "]", ",", ":", "'a'", "1 ", "null "];
        for number in 0..TOKENS.len().pow(6) {
            let token = |place| TOKENS[number / TOKENS.len().pow(place) % TOKENS.len()];
            let text: String = (0..6).map(token).collect();
            let ours = parse(&text, Repeats::LastWins).map(drop);
            let theirs = jsonc_parser::parse_to_value(&text, &Default::default())
                .map(drop)
                .map_err(|error| SyntaxError::new(error.range().start, error.kind()));
            assert_eq!(ours, theirs, "{text}");
        }
    }
}
