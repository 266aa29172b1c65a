//! The parameters of a JDBC URL, looked up as Connector/J does.

#[derive(Clone, Copy)]
pub struct Parameters<'a>(pub &'a [(String, String)]);

impl<'a> Parameters<'a> {
    /// The last value given, if not empty.
    pub fn text(self, name: &str) -> Option<&'a str> {
        let last = self.0.iter().rfind(|(written, _)| written.eq_ignore_ascii_case(name));
        last.map(|(_, value)| value.as_str()).filter(|value| !value.is_empty())
    }

    pub fn flag(self, name: &str) -> Result<Option<bool>, String> {
        match self.text(name).map(str::to_ascii_lowercase).as_deref() {
            None => Ok(None),
            Some("true" | "yes") => Ok(Some(true)),
            Some("false" | "no") => Ok(Some(false)),
            Some(_) => Err(format!("{name} must be true or false")),
        }
    }

    /// Zero and below mean unset, as in Connector/J.
    pub(super) fn positive(self, name: &str) -> Result<Option<u64>, String> {
        let number = self.text(name).map(str::parse::<i32>).transpose();
        let number = number.map_err(|_| format!("{name} must be a whole number"))?;
        Ok(number.and_then(|number| u64::try_from(number).ok()).filter(|&number| number > 0))
    }
}
