use std::fs::File;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use paxcast_api::DateOrder;
use paxcast_api::prose::count;
use paxcast_console::chart::{Axis, Chart, Line, Stroke};
use paxcast_models::prophet::{DAY, Regressor, Settings};
use paxcast_series::{Aggregate, Columns, Frequency, Groups, Job, Outcome, moment};
use paxcast_tables::{Conventions, Field, Format, Kind, Writer};
use rayon::prelude::*;
use serde::Serialize;

use super::prophet::ProphetOptions;
use super::recipe::word;
use crate::files::{ensure_distinct, write_table};
use crate::output::{Output, joined, printable};
use crate::progress::Progress;

/// Forecasts wait in memory for their turn in the file, this many for each worker.
const SERIES_AT_ONCE: usize = 64;
const PLOTTED_SERIES: usize = 200;
const PLOTTED_POINTS: usize = 800;

#[derive(clap::Args)]
pub struct Series {
    /// A long table: CSV, gzipped or not, or Parquet
    file: PathBuf,
    /// Periods to forecast after each series' last value
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    horizon: u32,
    /// A .csv or .parquet file
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// The columns that tell series apart [default: unique_id, if there is one]
    #[arg(long, value_delimiter = ',', value_name = "COLUMNS")]
    group: Vec<String>,
    #[arg(long, default_value = "ds", value_name = "COLUMN")]
    date: String,
    #[arg(long, default_value = "y", value_name = "COLUMN")]
    value: String,
    /// Another column that explains the value; rows with no value give its future. May be repeated
    #[arg(long, value_name = "COLUMN[:MODE]")]
    regressor: Vec<String>,
    /// hour, day, week or month [default: day with --aggregate, or else the dates' own step]
    #[arg(long, value_name = "PERIOD")]
    freq: Option<Frequency>,
    /// Combine each period's raw rows
    #[arg(long, value_parser = PossibleValuesParser::new(["sum", "mean"]).map(|how| if how == "sum" { Aggregate::Sum } else { Aggregate::Mean }))]
    aggregate: Option<Aggregate>,
    /// Give this value to periods without rows, which are otherwise left out of the fit
    #[arg(long, value_name = "VALUE", allow_negative_numbers = true)]
    fill_gaps: Option<f64>,
    /// day_first or month_first, where the file cannot settle it
    #[arg(long, value_name = "ORDER", value_parser = super::bookings_import::date_order)]
    date_order: Option<DateOrder>,
    /// Whether 1,234 is a fraction, where the file cannot settle it
    #[arg(long, value_name = "BOOL")]
    decimal_comma: Option<bool>,
    /// Also write the trend, and each seasonality and regressor
    #[arg(long)]
    components: bool,
    /// Also write the fit for the dates of the history
    #[arg(long)]
    include_history: bool,
    /// Also write an HTML report of history, forecast and band
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    #[arg(long, default_value_t = 0.8, value_name = "SHARE")]
    interval_width: f64,
    /// Of the intervals [default: 1]
    #[arg(long)]
    seed: Option<u32>,
    /// Series that are fitted at once [default: one for each core]
    #[arg(long, value_name = "N")]
    workers: Option<NonZeroUsize>,
    #[command(flatten)]
    prophet: ProphetOptions,
}

#[derive(Default, Serialize)]
struct Report {
    forecast: usize,
    rows: usize,
    failed: Vec<Failure>,
}

#[derive(Serialize)]
struct Failure {
    series: String,
    reason: String,
}

/// The output's columns after the groups'.
struct Layout {
    has_times: bool,
    /// `trend` first, or none at all.
    components: Vec<String>,
}

impl Layout {
    fn header<'a>(&'a self, groups: &'a Groups) -> Vec<(&'a str, Kind)> {
        let figures = ["yhat", "yhat_lower", "yhat_upper"]
            .into_iter()
            .chain(self.components.iter().map(String::as_str));
        let labels = groups.names.iter().map(|name| (name.as_str(), Kind::Text));
        labels
            .chain([("ds", if self.has_times { Kind::Time } else { Kind::Date })])
            .chain(figures.map(|name| (name, Kind::Double)))
            .collect()
    }

    /// A component that a series' model does not have is zero.
    fn write(
        &self,
        file: &mut Writer<File>,
        labels: &[String],
        Outcome { times, forecast, model, .. }: &Outcome,
    ) -> Result<()> {
        let terms = model.config.terms();
        let component = |name: &String| match terms.iter().position(|term| term.name == name) {
            Some(place) => Some(&forecast.components[place]),
            None => (name == "trend").then_some(&forecast.trend),
        };
        let (components, mut fields): (Vec<_>, Vec<_>) = (
            self.components.iter().map(component).collect(),
            labels.iter().map(|label| Field::Text(label)).collect(),
        );
        for (row, time) in times.iter().copied().map(moment).enumerate() {
            let bounds = [0, 1]
                .map(|side| forecast.bounds.as_ref().map_or(f64::NAN, |bounds| bounds[side][row]));
            let components =
                components.iter().map(|values| values.map_or(0.0, |values| values[row]));
            fields.truncate(labels.len());
            fields.push(if self.has_times { Field::Time(time) } else { Field::Date(time.date()) });
            fields.extend(
                [forecast.yhat[row]].into_iter().chain(bounds).chain(components).map(Field::Double),
            );
            file.row(&fields)?;
        }
        Ok(())
    }
}

impl Series {
    fn settings(&self, conventions: Conventions) -> Result<Settings> {
        let mut settings = Settings {
            interval_width: self.interval_width,
            ..self.prophet.settings(self.seed, conventions)?
        };
        for text in &self.regressor {
            let with_mode =
                text.rsplit_once(':').and_then(|(name, mode)| Some((name, word(mode).ok()?)));
            let ((name, mode), prior_scale) = (
                with_mode.unwrap_or((text, settings.seasonality_mode)),
                settings.holidays_prior_scale,
            );
            settings.regressors.push(Regressor {
                name: name.into(),
                prior_scale,
                mode,
                mu: 0.0,
                std: 1.0,
            });
        }
        settings.validate()?;
        Ok(settings)
    }

    fn prepare(&self) -> Result<(Groups, Job, Layout)> {
        Format::of(&self.out)?;
        ensure!(self.fill_gaps.is_none_or(f64::is_finite), "--fill-gaps takes a finite number");
        let mut used: Vec<_> = self.prophet.holidays.iter().chain([&self.file]).collect();
        for written in self.plot.iter().chain([&self.out]) {
            used.iter().try_for_each(|other| ensure_distinct(written, other))?;
            used.push(written);
        }
        let day_first = self.date_order.map(|order| order == DateOrder::DayFirst);
        let conventions =
            Conventions { day_first, decimal_comma: self.decimal_comma, date_format: None };
        let settings = self.settings(conventions.clone())?;
        let regressors =
            settings.regressors.iter().map(|regressor| regressor.name.clone()).collect();
        let columns = Columns {
            groups: self.group.clone(),
            date: self.date.clone(),
            value: self.value.clone(),
            regressors,
        };
        let groups = paxcast_series::read(&self.file, &columns, conventions)
            .with_context(|| self.file.display().to_string())?;

        let times = || groups.series.iter().map(paxcast_series::Series::times);
        let frequency = self
            .freq
            .or(self.aggregate.map(|_| Frequency::Seconds(DAY)))
            .unwrap_or_else(|| Frequency::infer(times()));
        let has_times = !frequency.is_whole_days()
            || (self.aggregate.is_none() && times().flatten().any(|time| time % DAY != 0));
        let components = self
            .components
            .then(|| settings.component_names(has_times))
            .transpose()?
            .unwrap_or_default();
        let job = Job {
            settings,
            frequency,
            aggregate: self.aggregate,
            whole_periods: (self.aggregate == Some(Aggregate::Sum))
                .then(|| frequency.whole_periods(times()))
                .flatten(),
            fill: self.fill_gaps,
            horizon: self.horizon,
            with_history: self.include_history,
        };
        Ok((groups, job, Layout { has_times, components }))
    }

    pub async fn run(self, out: &Output) -> Result<()> {
        self.workers.iter().for_each(|workers| paxcast_trainer::set_workers(workers.get()));
        let (groups, job, layout) = self.prepare()?;
        let (mut report, mut charts) = (Report::default(), Vec::new());
        write_table(&self.out, &layout.header(&groups), async |file| {
            let mut progress = Progress::new("Forecasting series", groups.series.len() as u64);
            for batch in groups.series.chunks(SERIES_AT_ONCE * rayon::current_num_threads()) {
                for (series, outcome) in batch
                    .iter()
                    .zip(batch.par_iter().map(|series| job.forecast(series)).collect::<Vec<_>>())
                {
                    match outcome {
                        Ok(outcome) => {
                            layout.write(file, &series.labels, &outcome)?;
                            (report.forecast, report.rows) =
                                (report.forecast + 1, report.rows + outcome.times.len());
                            charts.extend(
                                (self.plot.is_some() && charts.len() < PLOTTED_SERIES)
                                    .then(|| (series.name(), self.chart(&outcome))),
                            );
                        }
                        Err(reason) => {
                            report.failed.push(Failure { series: series.name(), reason })
                        }
                    }
                }
                progress.set((report.forecast + report.failed.len()) as u64);
            }
            Ok(())
        })
        .await?;
        if let Some(path) = &self.plot {
            std::fs::write(path, self.page(&report, charts))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        if !report.failed.is_empty() {
            out.fail();
        }
        out.show(&report, |Report { forecast, rows, failed }| {
            let lines = failed
                .iter()
                .map(|Failure { series, reason }| format!("failed  {series}: {reason}"));
            let done = format!(
                "Forecast {forecast} series, and wrote {} to {}. {} failed.",
                count(*rows, "row"),
                self.out.display(),
                failed.len()
            );
            printable(&joined(lines.chain([done]), "\n"))
        });
        Ok(())
    }

    fn chart(&self, Outcome { history, times, forecast, .. }: &Outcome) -> Chart<'_> {
        let recent = &history[history
            .len()
            .saturating_sub(PLOTTED_POINTS.min(200.max(6 * self.horizon as usize)))..];
        let first = times.partition_point(|time| *time < recent[0].0);
        let rows = || (first..times.len()).step_by((times.len() - first).div_ceil(PLOTTED_POINTS));
        let band = forecast
            .bounds
            .iter()
            .flat_map(|[lower, upper]| rows().map(|row| [lower[row], upper[row]]));
        let name = if forecast.bounds.is_some() {
            format!("Forecast, with {:.0}% band", 100.0 * self.interval_width)
        } else {
            "Forecast".into()
        };
        let lines = vec![
            Line {
                band: band.collect(),
                ..Line::new(
                    name,
                    Stroke::Colour(0),
                    rows().map(|row| [times[row] as f64, forecast.yhat[row]]),
                )
            },
            Line::new(
                "History",
                Stroke::Fact,
                recent.iter().map(|&(time, value)| [time as f64, value]),
            ),
        ];
        Chart {
            axis: Axis::Time,
            x_label: &self.date,
            y_label: &self.value,
            from_zero: false,
            lines,
        }
    }

    fn page(&self, report: &Report, charts: Vec<(String, Chart)>) -> String {
        let title = format!("Forecasts of {}", self.file.file_name().unwrap_or_default().display());
        let about = format!(
            "{} of {} series, each with its recent history and {} ahead.",
            charts.len(),
            report.forecast,
            count(self.horizon, "period")
        );
        let failed: Vec<_> =
            report.failed.iter().map(|failure| (&*failure.series, &*failure.reason)).collect();
        paxcast_console::report::page(&title, &about, &charts, &failed)
    }
}
