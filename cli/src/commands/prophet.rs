//! Prophet's options, which `series`, `train` and `backtest` share.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use paxcast_api::{Date, parse_date};
use paxcast_models::prophet::*;
use paxcast_tables::Conventions;

use super::recipe::word;

#[derive(Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Prophet")]
pub struct ProphetOptions {
    /// linear or flat [default: linear]
    #[arg(long, value_parser = word::<Growth>)]
    growth: Option<Growth>,
    /// Where the trend may bend, instead of at even steps
    #[arg(long, value_delimiter = ',', value_name = "DATES", value_parser = parse_date)]
    changepoints: Option<Vec<Date>>,
    /// [default: 25]
    #[arg(long, value_name = "N")]
    n_changepoints: Option<usize>,
    /// The share of the history that they lie in [default: 0.8]
    #[arg(long, value_name = "SHARE")]
    changepoint_range: Option<f64>,
    /// How freely the trend bends [default: 0.05]
    #[arg(long, value_name = "SCALE")]
    changepoint_prior_scale: Option<f64>,
    /// auto, true, false or a Fourier order [default: auto]
    #[arg(long, value_name = "ORDER", value_parser = order)]
    yearly_seasonality: Option<Order>,
    /// [default: auto]
    #[arg(long, value_name = "ORDER", value_parser = order)]
    weekly_seasonality: Option<Order>,
    /// [default: auto]
    #[arg(long, value_name = "ORDER", value_parser = order)]
    daily_seasonality: Option<Order>,
    /// Another, such as monthly:30.5:5. May be repeated
    #[arg(long, value_name = "NAME:DAYS:ORDER[:MODE]")]
    seasonality: Vec<String>,
    /// additive or multiplicative [default: additive]
    #[arg(long, value_name = "MODE", value_parser = word::<Mode>)]
    seasonality_mode: Option<Mode>,
    /// [default: 10]
    #[arg(long, value_name = "SCALE")]
    seasonality_prior_scale: Option<f64>,
    /// A table of holiday and ds, and perhaps lower_window, upper_window and prior_scale
    #[arg(long, value_name = "FILE")]
    pub holidays: Option<PathBuf>,
    /// [default: the seasonality mode]
    #[arg(long, value_name = "MODE", value_parser = word::<Mode>)]
    holidays_mode: Option<Mode>,
    /// Also that of regressors [default: 10]
    #[arg(long, value_name = "SCALE")]
    holidays_prior_scale: Option<f64>,
    /// absmax or minmax [default: absmax]
    #[arg(long, value_parser = word::<Scaling>)]
    scaling: Option<Scaling>,
    /// 0 for no intervals [default: 1000]
    #[arg(long, value_name = "N")]
    uncertainty_samples: Option<usize>,
}

fn order(text: &str) -> Result<Order> {
    Ok(match &*text.to_lowercase() {
        "auto" => Order::Auto,
        "true" => Order::Usual,
        "false" => Order::Given(0),
        number => Order::Given(number.parse().context("it must be auto, true, false or a number")?),
    })
}

impl ProphetOptions {
    /// `conventions` are those of the file of holidays.
    pub fn settings(&self, seed: Option<u32>, conventions: Conventions) -> Result<Settings> {
        let usual = Settings::default();
        let seasonality_mode = self.seasonality_mode.unwrap_or_default();
        let prior_scale = self.seasonality_prior_scale.unwrap_or(usual.seasonality_prior_scale);
        let seasonality = |text: &String| {
            let (name, period, order, mode) = match text.split(':').collect::<Vec<_>>()[..] {
                [name, period, order] => (name, period, order, seasonality_mode),
                [name, period, order, mode] => (name, period, order, word(mode)?),
                _ => bail!("it has too few or too many parts"),
            };
            Ok(Seasonality {
                name: name.into(),
                period: period.parse()?,
                fourier_order: order.parse()?,
                prior_scale,
                mode,
                condition_name: None,
            })
        };
        let added = self.seasonality.iter().map(|text| {
            seasonality(text)
                .with_context(|| format!("--seasonality {text} is not like monthly:30.5:5"))
        });
        let holidays = self.holidays.as_ref().map(|path| {
            paxcast_series::read_holidays(path, conventions)
                .with_context(|| path.display().to_string())
        });
        let settings = Settings {
            growth: self.growth.unwrap_or_default(),
            changepoints: self
                .changepoints
                .as_ref()
                .map(|dates| Rows::on_days(dates.iter().map(Date::to_epoch_days)).times),
            n_changepoints: self.n_changepoints.unwrap_or(usual.n_changepoints),
            changepoint_range: self.changepoint_range.unwrap_or(usual.changepoint_range),
            changepoint_prior_scale: self
                .changepoint_prior_scale
                .unwrap_or(usual.changepoint_prior_scale),
            yearly_seasonality: self.yearly_seasonality.unwrap_or_default(),
            weekly_seasonality: self.weekly_seasonality.unwrap_or_default(),
            daily_seasonality: self.daily_seasonality.unwrap_or_default(),
            added_seasonalities: added.collect::<Result<_>>()?,
            seasonality_mode,
            seasonality_prior_scale: prior_scale,
            holidays: holidays.transpose()?.unwrap_or_default(),
            holidays_mode: self.holidays_mode.unwrap_or(seasonality_mode),
            holidays_prior_scale: self.holidays_prior_scale.unwrap_or(usual.holidays_prior_scale),
            scaling: self.scaling.unwrap_or_default(),
            uncertainty_samples: self.uncertainty_samples.unwrap_or(usual.uncertainty_samples),
            random_seed: seed.unwrap_or(usual.random_seed),
            ..usual
        };
        settings.validate()?;
        Ok(settings)
    }
}
