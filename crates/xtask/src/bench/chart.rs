//! The benchmark's times as an SVG bar chart, one panel for each scenario.

use super::contender::Contender;
use super::results::{Scenario, seconds_text};

const WIDTH: f64 = 760.0;
const LABEL_WIDTH: f64 = 200.0;
const BAR_WIDTH: f64 = 420.0;
const LINE: f64 = 24.0;

pub fn svg(scenarios: &[Scenario]) -> String {
    let (mut body, mut y) = (String::new(), 0.0);
    for scenario in scenarios {
        y += LINE * 1.25;
        body += &format!("<text x='10' y='{y}' font-weight='bold'>{}</text>\n", scenario.title());
        // The steps of a channel sweep share a scale, so that their bars can be compared.
        let alike = scenarios
            .iter()
            .filter(|other| (other.shape, other.rows) == (scenario.shape, scenario.rows));
        let longest = alike
            .flat_map(|other| &other.entries)
            .filter_map(|entry| Some(entry.spread()?.1))
            .fold(0.0, f64::max);
        let x = |seconds: f64| LABEL_WIDTH + BAR_WIDTH * seconds / longest;
        let mut timed: Vec<_> = scenario
            .entries
            .iter()
            .filter_map(|entry| Some((entry, entry.seconds()?, entry.spread()?)))
            .collect();
        timed.sort_by(|one, other| one.1.total_cmp(&other.1));
        for (entry, seconds, (min, max)) in timed {
            y += LINE;
            let colour = match entry.contender {
                Contender::Floor => "#c9ccd1",
                ours if ours.is_ours() => "#d9622b",
                _ => "#6b8cae",
            };
            body += &format!(
                "<text x='{}' y='{y}' text-anchor='end'>{}</text>\
                 <rect x='{LABEL_WIDTH}' y='{}' width='{:.1}' height='17' fill='{colour}'/>\
                 <path d='M{:.1} {}H{:.1}' stroke='#222'/>\
                 <text x='{:.1}' y='{y}'>{} s{}</text>\n",
                LABEL_WIDTH - 8.0,
                entry.contender.label(),
                y - 13.0,
                (x(seconds) - LABEL_WIDTH).max(1.0),
                x(min),
                y - 4.5,
                x(max),
                x(max) + 6.0,
                seconds_text(seconds),
                if entry.is_exact() { "" } else { ", not exact" }
            );
        }
        y += LINE / 2.0;
    }
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n{body}\
         <text x='10' y='{}' fill='#555'>Median wall time; shorter is better. The line spans the rounds.</text>\n</svg>\n",
        y + LINE * 1.25,
        y + LINE * 0.75
    )
}
