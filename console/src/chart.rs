//! Line charts as SVG. Positions are percentages, so a chart fits any width and its text keeps its size.

use std::collections::BTreeMap;
use std::fmt::Write;

use chrono::{DateTime, Datelike, Months, NaiveDate};
use maud::{Markup, Render, html};

const DAY: f64 = 86_400.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Axis {
    /// Days before departure, which run from left to right down to 0.
    Countdown,
    /// Seconds since 1970.
    Time,
}

#[derive(Clone, Copy)]
pub enum Stroke {
    /// What happened.
    Fact,
    /// What happened after a forecast was made.
    Outcome,
    /// Something to compare with.
    Reference,
    /// One of several, each in a colour of its own.
    Colour(usize),
}

pub struct Line {
    pub name: String,
    pub stroke: Stroke,
    pub points: Vec<[f64; 2]>,
    /// Lower and upper bounds for each point, or none.
    pub band: Vec<[f64; 2]>,
}

impl Line {
    pub fn new(
        name: impl ToString,
        stroke: Stroke,
        points: impl IntoIterator<Item = [f64; 2]>,
    ) -> Self {
        Self {
            name: name.to_string(),
            stroke,
            points: points.into_iter().collect(),
            band: Vec::new(),
        }
    }

    fn class(&self) -> String {
        match self.stroke {
            Stroke::Fact => "fact".into(),
            Stroke::Outcome => "outcome".into(),
            Stroke::Reference => "reference".into(),
            Stroke::Colour(number) => format!("colour{}", number % 4),
        }
    }
}

pub struct Chart<'a> {
    pub axis: Axis,
    pub x_label: &'a str,
    pub y_label: &'a str,
    pub from_zero: bool,
    pub lines: Vec<Line>,
}

/// From a value to a percentage of the plot.
#[derive(Clone, Copy)]
struct Scale([f64; 2]);

impl Scale {
    fn at(self, value: f64) -> f64 {
        let [start, end] = self.0;
        ((value - start) / (end - start) * 1e4).round() / 100.0
    }
}

fn extent(values: impl Iterator<Item = f64>) -> [f64; 2] {
    let [low, high] =
        values.fold([f64::MAX, f64::MIN], |[low, high], value| [low.min(value), high.max(value)]);
    match high - low {
        span if span > 1e-9 * high.abs() => [low, high],
        _ if low > high => [0.0, 1.0],
        _ => [low, low + (low.abs() * 1e-3).max(1.0)],
    }
}

/// About five round numbers that enclose a range.
fn round_ticks([low, high]: [f64; 2]) -> Vec<f64> {
    let rough = (high - low) / 5.0;
    let unit = 10f64.powf(rough.log10().floor());
    let step = [1.0, 2.0, 5.0]
        .map(|factor| factor * unit)
        .into_iter()
        .find(|step| *step >= rough)
        .unwrap_or(10.0 * unit);
    ((low / step).floor() as i64..=(high / step).ceil() as i64)
        .take(12)
        .map(|tick| tick as f64 * step)
        .collect()
}

fn time_text(seconds: f64, format: &str) -> String {
    DateTime::from_timestamp(seconds as i64, 0).unwrap_or_default().format(format).to_string()
}

fn time_ticks([first, last]: [f64; 2]) -> Vec<(f64, String)> {
    let steps = [0.125, 0.25, 0.5, 1.0, 2.0, 7.0, 14.0].map(|days| days * DAY);
    if let Some(step) = steps.into_iter().find(|step| (last - first) / step <= 7.0) {
        // Counted from a Monday.
        let ticks = (((first - 4.0 * DAY) / step).ceil() as i64..)
            .map(|tick| tick as f64 * step + 4.0 * DAY);
        let format = if step < DAY { "%-d %b %H:%M" } else { "%-d %b" };
        return ticks
            .take_while(|tick| *tick <= last)
            .map(|tick| (tick, time_text(tick, format)))
            .collect();
    }
    let rough = ((last - first) / DAY / 30.0 / 7.0).ceil() as u32;
    let step = [1, 2, 3, 6]
        .into_iter()
        .find(|months| *months >= rough)
        .unwrap_or(rough.next_multiple_of(12));
    let january = NaiveDate::from_yo_opt(
        DateTime::from_timestamp(first as i64, 0).unwrap_or_default().year(),
        1,
    );
    let months =
        std::iter::successors(january, |month| month.checked_add_months(Months::new(step)));
    let ticks =
        months.map(|month| f64::from(month.to_epoch_days()) * DAY).skip_while(|tick| *tick < first);
    ticks
        .take_while(|tick| *tick <= last)
        .map(|tick| (tick, time_text(tick, if step < 12 { "%b %Y" } else { "%Y" })))
        .collect()
}

/// With as many decimals as tell apart values that are a step apart.
fn number(value: f64, step: f64) -> String {
    let decimals = (-step.log10()).ceil().clamp(0.0, 9.0) as usize;
    if decimals == 0 {
        crate::widgets::whole(value.round() as i64)
    } else {
        format!("{:.decimals$}", value + 0.0)
    }
}

impl Chart<'_> {
    /// For each position, its label and each line's value there.
    fn readings(&self, x: Scale, step: f64) -> String {
        let mut columns = BTreeMap::<i64, Vec<Option<String>>>::new();
        for (place, line) in self.lines.iter().enumerate() {
            for (index, &[at, value]) in line.points.iter().enumerate() {
                let band = line.band.get(index).map(|&[low, high]| {
                    format!(" ({} to {})", number(low, step), number(high, step))
                });
                columns.entry(at as i64).or_insert_with(|| vec![None; self.lines.len()])[place] =
                    Some(number(value, step) + &band.unwrap_or_default());
            }
        }
        let label = |at: i64| match self.axis {
            Axis::Countdown if at == 0 => "Day of departure".into(),
            Axis::Countdown => format!("{} before", crate::widgets::count(at, "day")),
            Axis::Time => time_text(
                at as f64,
                if at % DAY as i64 == 0 { "%a %-d %b %Y" } else { "%-d %b %Y %H:%M" },
            ),
        };
        let mut readings: Vec<_> =
            columns.into_iter().map(|(at, values)| (x.at(at as f64), label(at), values)).collect();
        readings.sort_by(|a, b| a.0.total_cmp(&b.0));
        serde_json::to_string(&readings).unwrap_or_default()
    }
}

impl Render for Chart<'_> {
    fn render(&self) -> Markup {
        let points = || self.lines.iter().flat_map(|line| &line.points);
        let bounds = self.lines.iter().flat_map(|line| line.band.as_flattened()).copied();
        let y_ticks = round_ticks(extent(
            points().map(|[_, y]| *y).chain(bounds).chain(self.from_zero.then_some(0.0)),
        ));
        let [low, high] = extent(y_ticks.iter().copied());
        let (y, step, [first, last]) = (
            Scale([high, low]),
            (high - low) / (y_ticks.len().max(2) - 1) as f64,
            extent(points().map(|[x, _]| *x)),
        );
        let (x, x_ticks) = match self.axis {
            Axis::Time => (Scale([first, last]), time_ticks([first, last])),
            Axis::Countdown => {
                let ticks =
                    round_ticks([0.0, last.max(5.0)]).into_iter().filter(|tick| *tick <= last);
                (Scale([last, 0.0]), ticks.map(|tick| (tick, tick.to_string())).collect())
            }
        };
        let path = |points: &mut dyn Iterator<Item = [f64; 2]>| {
            let mut path = String::from("M");
            points.for_each(|[at, value]| _ = write!(path, "{} {} ", x.at(at), y.at(value)));
            // A line of one point is drawn as a dot.
            path + "h0"
        };
        html! {
            figure.chart {
                figcaption {
                    span.unit { (self.y_label) }
                    @for line in &self.lines { span.key.(line.class()) { (line.name) } }
                }
                div.plot tabindex="0" role="img" aria-label={ (self.y_label) " by " (self.x_label) ". The arrow keys read values." } data-readings=(self.readings(x, step / 50.0)) {
                    svg width="100%" height="100%" {
                        @for tick in &y_ticks {
                            @let at = format!("{}%", y.at(*tick));
                            line.grid x2="100%" y1=(at) y2=(at) {}
                            text.y y=(at) dx="-8" dy="4" { (number(*tick, step * 1.001)) }
                        }
                        @for (tick, label) in &x_ticks { text.x x={ (x.at(*tick)) "%" } y="100%" dy="18" { (label) } }
                        svg viewBox="0 0 100 100" preserveAspectRatio="none" {
                            @for line in self.lines.iter().filter(|line| !line.band.is_empty()) {
                                @let edge = |side: usize| line.points.iter().zip(&line.band).map(move |([at, _], band)| [*at, band[side]]);
                                path.band.(line.class()) d=(path(&mut edge(0).chain(edge(1).rev()))) {}
                            }
                            @for line in self.lines.iter().rev().filter(|line| !line.points.is_empty()) {
                                path.line.(line.class()).dot[line.points.len() == 1] d=(path(&mut line.points.iter().copied())) {}
                            }
                        }
                    }
                }
                p.axis { (self.x_label) }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_enclose_the_data() {
        assert_eq!(round_ticks([0.0, 87.0]), [0.0, 20.0, 40.0, 60.0, 80.0, 100.0]);
        let months: Vec<_> =
            time_ticks([20_500.0 * DAY, 20_700.0 * DAY]).into_iter().map(|tick| tick.1).collect();
        assert_eq!((months.len(), &*months[0]), (7, "Mar 2026"));
    }

    #[test]
    fn degenerate_data_still_has_finite_positions() {
        for points in [
            vec![],
            vec![[0.0, 0.0]],
            vec![[5.0, 1e18], [9.0, 1e18]],
            vec![[0.0, -1e-12], [1e11, 1e-12]],
        ] {
            for axis in [Axis::Countdown, Axis::Time] {
                let lines = vec![Line::new("a", Stroke::Fact, points.clone())];
                let svg =
                    Chart { axis, x_label: "", y_label: "", from_zero: false, lines }.render().0;
                assert!(!svg.contains("NaN") && !svg.contains("inf"), "{svg}");
            }
        }
    }
}
