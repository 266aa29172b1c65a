//! The values of each type, as SQL literals. The source clamps or cuts those that do not fit.

use super::random::{Choose, Rng};
use super::text::Alphabet;

#[derive(Clone)]
pub enum Domain {
    Integer { min: i128, max: i128 },
    Decimal { whole: usize, scale: usize },
    Float { has_negative_zero: bool },
    Double { has_negative_zero: bool },
    Text(Alphabet),
    Date,
    DateTime,
    Timestamp,
    Time,
    Year,
    Json,
    Geometry,
    Uuid,
    Inet6,
}

const FLOATS: &str = "0e0 0.1e0 16777216e0 16777215e0 3.4028234e38 -3.4028234e38 \
    1.17549435e-38 1.4e-45 1.0000001e0";
const DOUBLES: &str = "0e0 0.1e0 0.30000000000000004e0 9007199254740992e0 1e15 1e23 \
    1.7976931348623157e308 -1.7976931348623157e308 2.2250738585072014e-308 5e-324";
const DATES: &str = "0000-00-00 0000-01-01 0001-01-01 0069-12-31 0999-12-31 1582-10-10 1969-12-31 \
    2024-00-00 2024-02-00 2024-00-15 2024-02-29 2023-02-31 9999-12-31";
const DOCUMENTS: [&str; 9] = [
    "null",
    "[]",
    r#""""#,
    "18446744073709551615",
    "-9223372036854775808",
    "[true, 0.5, null]",
    r#"{"a": {"": "é😀"}}"#,
    r#""\\\\ \\" \\t \\u0000 ''""#,
    r#"{"b": 1, "aa": [2]}"#,
];
const SHAPES: [&str; 4] =
    ["POINT(0 0)", "POINT(-1.5 1e300)", "LINESTRING(0 0,0.1 92)", "POLYGON((0 0,9 0,9 9,0 0))"];

impl Domain {
    pub fn literal(&self, rng: &mut Rng) -> String {
        match self {
            Self::Integer { min, max } => integer(rng, *min, *max).to_string(),
            Self::Decimal { whole, scale } => {
                let sign = rng.pick(&["", "-"]);
                format!("{sign}0{}.{}0", digits(rng, *whole), digits(rng, *scale))
            }
            Self::Float { has_negative_zero } | Self::Double { has_negative_zero }
                if *has_negative_zero && rng.percent(2) =>
            {
                "-0e0".to_owned()
            }
            Self::Float { .. } if rng.percent(20) => rng.word(FLOATS).to_owned(),
            Self::Double { .. } if rng.percent(20) => rng.word(DOUBLES).to_owned(),
            // The bounds leave out infinity and NaN.
            Self::Float { .. } => format!("{:e}", f64::from(f32::from_bits(rng.u32(..0xff << 23)))),
            Self::Double { .. } if rng.bool() => format!("{:e}", rng.f64() * 200.0 - 100.0),
            Self::Double { .. } => format!("{:e}", f64::from_bits(rng.u64(..0x7ff << 52))),
            Self::Text(alphabet) => alphabet.literal(rng),
            Self::Date => format!("'{}'", date(rng)),
            Self::DateTime => format!("'{} {}'", date(rng), clock(rng, "00 00 12 23")),
            Self::Timestamp if rng.percent(10) => {
                rng.pick(&["0", "'1970-01-01 00:00:01'", "'2038-01-19 03:14:07'"]).to_owned()
            }
            Self::Timestamp => {
                let day = rng.word("1970-01-02 2024-03-10 2024-11-03 2038-01-18");
                format!("'{day} {}'", clock(rng, "00 01 02 06 23"))
            }
            Self::Time => {
                format!("'{}{}'", rng.pick(&["", "-"]), clock(rng, "00 00 01 23 24 100 837 838"))
            }
            Self::Year if rng.percent(10) => "0".to_owned(),
            Self::Year => rng.u32(1901..=2155).to_string(),
            Self::Json => format!("'{}'", rng.pick(&DOCUMENTS)),
            Self::Geometry => format!("ST_GeomFromText('{}')", rng.pick(&SHAPES)),
            Self::Uuid => {
                let [low, node] = [(); 2].map(|()| rng.word("00000000 00000001 7fffffff ffffffff"));
                let (version, variant) = (rng.word("0 1 4 7"), rng.word("0 8 b c"));
                format!("'{low}-000{}-{version}000-{variant}000-0000{node}'", rng.u8(..3))
            }
            Self::Inet6 => {
                format!("'{}{:x}'", rng.word(":: ::ffff:0: 2001:db8:: ffff::"), rng.u16(..300))
            }
        }
    }
}

/// An integer, mostly near the ends, zero, or a limit of narrower types or a DOUBLE's precision.
fn integer(rng: &mut Rng, min: i128, max: i128) -> i128 {
    let anywhere = rng.i128(min..=max);
    let centre = rng.pick(&[min, max, 0, 0, 1 << 31, 1 << 53, 1 << 63, anywhere]);
    let centre = if (min..=max).contains(&centre) { centre } else { anywhere };
    (centre + rng.i128(-20..=20)).clamp(min, max)
}

/// Digits that often differ only in the last place, which a comparison as DOUBLE would miss.
fn digits(rng: &mut Rng, count: usize) -> String {
    let filler = rng.pick(&[Some('0'), Some('9'), None]);
    (1..=count).map(|at| filler.filter(|_| at < count).unwrap_or_else(|| rng.digit(10))).collect()
}

fn date(rng: &mut Rng) -> String {
    if rng.percent(30) {
        return rng.word(DATES).to_owned();
    }
    let year = rng.word("0000 1000 1970 2024 2024 9999");
    format!("{year}-{:02}-{:02}", rng.u8(..=12), rng.u8(..=31))
}

fn clock(rng: &mut Rng, hours: &'static str) -> String {
    let fraction = rng.word("0 0 000001 001 1 4 499999");
    format!("{}:{}:{}.{fraction}", rng.word(hours), rng.word("00 30 59"), rng.word("00 01 58"))
}
