//! Reads what Prophet's `model_to_json` writes.

use chrono::NaiveDateTime;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::settings::smallest_step;
use super::terms::holiday_columns;
use super::{Config, Growth, Holiday, Mode, Parameters, Prophet, Scaling};
use crate::error::{ensure, invalid};
use crate::model::pick;
use crate::{Error, Result};

/// Recorded with the version, though a forecast does not need them.
const TRAINING_SETTINGS: [&str; 11] = [
    "n_changepoints",
    "changepoint_range",
    "changepoint_prior_scale",
    "yearly_seasonality",
    "weekly_seasonality",
    "daily_seasonality",
    "seasonality_mode",
    "seasonality_prior_scale",
    "holidays_prior_scale",
    "mcmc_samples",
    "scaling",
];

pub struct Saved {
    pub model: Prophet,
    pub hyperparameters: Map<String, Value>,
    pub library_version: Option<String>,
}

/// The keys in their order, and the entries.
type Ordered = (Vec<String>, Map<String, Value>);

#[derive(Deserialize)]
struct File {
    growth: String,
    country_holidays: Option<String>,
    start: f64,
    t_scale: f64,
    y_scale: f64,
    y_min: Option<f64>,
    #[serde(default)]
    scaling: Scaling,
    changepoints_t: Vec<f64>,
    seasonalities: Ordered,
    extra_regressors: Ordered,
    seasonality_mode: Mode,
    holidays_mode: Option<Mode>,
    holidays_prior_scale: f64,
    /// pandas objects, as JSON within the JSON.
    holidays: Option<String>,
    history_dates: String,
    interval_width: f64,
    uncertainty_samples: Value,
    params: Map<String, Value>,
    #[serde(rename = "__prophet_version", alias = "__fbprophet_version")]
    version: Option<String>,
}

#[derive(Deserialize)]
struct HolidayRow {
    holiday: String,
    ds: String,
    lower_window: Option<f64>,
    upper_window: Option<f64>,
    prior_scale: Option<f64>,
}

fn pandas_rows<T: DeserializeOwned>(text: &str) -> Result<Vec<T>> {
    #[derive(Deserialize)]
    struct Frame<T> {
        data: Vec<T>,
    }
    Ok(serde_json::from_str::<Frame<T>>(text)
        .map_err(|error| invalid!("a table in the Prophet model: {error}"))?
        .data)
}

fn moment(text: &str) -> Result<NaiveDateTime> {
    let time = text
        .trim_end_matches('Z')
        .parse()
        .ok()
        .or_else(|| Some(text.parse::<chrono::NaiveDate>().ok()?.into()));
    time.ok_or_else(|| invalid!("the Prophet model has {text:?} for a date"))
}

fn named<T: DeserializeOwned>((names, entries): &Ordered) -> Result<Vec<T>> {
    let entry = |name: &String| {
        let mut fields = entries.get(name).and_then(Value::as_object).cloned().unwrap_or_default();
        fields.insert("name".into(), name.as_str().into());
        pick(&fields)
    };
    names.iter().map(entry).collect()
}

impl File {
    /// A parameter's `length` values. After sampling they are the draws' means, as in Prophet.
    fn parameter(&self, name: &str, length: usize) -> Result<Vec<f64>> {
        let draws = self.params.get(name).and_then(Value::as_array).into_iter().flatten();
        let values = draws
            .flat_map(|draw| draw.as_array().map_or(std::slice::from_ref(draw), Vec::as_slice));
        let values = values.map(Value::as_f64).collect::<Option<Vec<_>>>().unwrap_or_default();
        ensure!(
            !values.is_empty() && values.len().is_multiple_of(length),
            Invalid,
            "the Prophet model's {name} does not have {length} values"
        );
        let mean = |index: usize| {
            values[index..].iter().step_by(length).sum::<f64>() / (values.len() / length) as f64
        };
        Ok((0..length).map(mean).collect())
    }

    fn config(&self) -> Result<Config> {
        let growth = match &*self.growth {
            "linear" => Growth::Linear,
            "flat" => Growth::Flat,
            other => return Err(Error::Unsupported(format!("{other} growth"))),
        };
        if let Some(country) = &self.country_holidays {
            let advice =
                "whose dates the file lacks; fit with them in `holidays`, from make_holidays_df";
            return Err(Error::Unsupported(format!(
                "add_country_holidays({country:?}) ({advice})"
            )));
        }
        let holiday = |row: HolidayRow| {
            let [lower_window, upper_window] = row
                .lower_window
                .zip(row.upper_window)
                .map_or([0; 2], |(lower, upper)| [lower as i32, upper as i32]);
            Ok(Holiday {
                holiday: row.holiday,
                day: moment(&row.ds)?.date().to_epoch_days(),
                lower_window,
                upper_window,
                prior_scale: row.prior_scale,
            })
        };
        let rows = self.holidays.as_deref().map_or(Ok(Vec::new()), pandas_rows)?;
        let holidays = rows.into_iter().map(holiday).collect::<Result<Vec<_>>>()?;
        let config = Config {
            growth,
            seasonalities: named(&self.seasonalities)?,
            holiday_columns: holiday_columns(&holidays, self.holidays_prior_scale)?,
            holidays_mode: self.holidays_mode.unwrap_or(self.seasonality_mode),
            extra_regressors: named(&self.extra_regressors)?,
            interval_width: self.interval_width,
            uncertainty_samples: self.uncertainty_samples.as_u64().unwrap_or(0) as usize,
            random_seed: 1,
        };
        config.validate().map(|()| config)
    }
}

impl Saved {
    pub fn read(bytes: &[u8]) -> Result<Self> {
        let unreadable = |error: &dyn std::fmt::Display| {
            invalid!("this is not what Prophet's model_to_json writes: {error}")
        };
        // `json.dump(model_to_json(model), file)`, as Prophet's manual once advised, gives a string.
        let inner = serde_json::from_slice::<String>(bytes).ok();
        let fields: Map<_, _> =
            serde_json::from_slice(inner.as_ref().map_or(bytes, String::as_bytes))
                .map_err(|error| unreadable(&error))?;
        let file: File = pick(&fields).map_err(|error| unreadable(&error))?;
        let (config, is_linear) = (file.config()?, file.growth == "linear");
        let columns = config.prior_scales().len();
        // A model with no terms has one column of zeros.
        let beta = file.parameter("beta", columns.max(1))?[..columns].into();
        let changepoints_t = if is_linear { file.changepoints_t.clone() } else { Vec::new() };
        let times = pandas_rows::<String>(&file.history_dates)?
            .into_iter()
            .map(|text| Ok(moment(&text)?.and_utc().timestamp()));
        let parameters = Parameters {
            start: file.start,
            t_scale: file.t_scale,
            step: smallest_step(&times.collect::<Result<Vec<_>>>()?) as f64,
            floor: file.y_min.filter(|_| file.scaling == Scaling::Minmax).unwrap_or(0.0),
            y_scale: file.y_scale,
            k: if is_linear { file.parameter("k", 1)?[0] } else { 0.0 },
            m: file.parameter("m", 1)?[0],
            sigma_obs: file.parameter("sigma_obs", 1)?[0],
            delta: if is_linear {
                file.parameter("delta", changepoints_t.len())?
            } else {
                Vec::new()
            },
            changepoints_t,
            beta,
        };
        let model = Prophet { config, parameters };
        let mut hyperparameters = model.weights().spec.parts().1;
        hyperparameters.extend(
            fields.into_iter().filter(|(name, _)| TRAINING_SETTINGS.contains(&name.as_str())),
        );
        Ok(Self { model, hyperparameters, library_version: file.version })
    }
}
