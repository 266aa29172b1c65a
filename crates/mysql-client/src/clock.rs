//! The time zones that decide whether a date arrives as it left.

use datax_record::{Formats, same_clock};
use jiff::tz::{Offset, TimeZone};

use crate::connection::Connection;
use crate::endpoint::{Endpoint, Shift};
use crate::error::{DbError, DbResult};

#[derive(Clone)]
pub struct Clock {
    /// The session's UTC offsets in January and July, for comparing and for messages.
    pub offsets: String,
    /// The zone that Connector/J would convert this side's dates from or to, unless the job's.
    pub shifted_zone: Option<TimeZone>,
}

impl Clock {
    pub async fn fetch(
        conn: &mut Connection,
        endpoint: &Endpoint,
        formats: &Formats,
    ) -> DbResult<Self> {
        let query = "SELECT TIMESTAMPDIFF(SECOND, '2024-01-15', FROM_UNIXTIME(1705276800)), \
                            TIMESTAMPDIFF(SECOND, '2024-07-15', FROM_UNIXTIME(1721001600))";
        let (january, july): (i32, i32) = conn.row(query).await?;
        let offset = |seconds| {
            Offset::from_seconds(seconds).map_err(|error| DbError::Other(error.to_string()))
        };
        let (january, july) = (offset(january)?, offset(july)?);
        let zone = match &endpoint.options().shift {
            Shift::None => None,
            Shift::Named(zone) => Some(zone.clone()),
            Shift::ServersZone if january == july => Some(TimeZone::fixed(january)),
            Shift::ServersZone => {
                return Err(DbError::Other(
                    "useTimezone or useLegacyDatetimeCode converts dates from the server's zone; \
                     name that zone in serverTimezone, or remove the parameter"
                        .to_owned(),
                ));
            }
        };
        Ok(Self {
            offsets: if january == july {
                format!("UTC{january}")
            } else {
                format!("UTC{january}/{july}")
            },
            shifted_zone: zone.filter(|zone| !same_clock(zone, &formats.zone)),
        })
    }
}
