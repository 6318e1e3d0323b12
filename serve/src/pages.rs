//! The dashboard's pages. They have no scripts, and every text in them is escaped.

use anyhow::Result;
use minijinja::value::Kwargs;
use minijinja::{Environment, Error, Value, context};
use reqwest::Url;
use tersec::report::Dollars;

use crate::summary::{Filter, Payment, Period, SessionDetail, Unit, as_gain, duration, grouped};

const TEMPLATES: [(&str, &str); 5] = [
    ("page.html", include_str!("../templates/page.html")),
    ("page.css", include_str!("../templates/page.css")),
    ("parts.html", include_str!("../templates/parts.html")),
    ("overview.html", include_str!("../templates/overview.html")),
    ("session.html", include_str!("../templates/session.html")),
];

/// Money and the usage of subscriptions do not add up, so the page shows one of the two.
pub(crate) fn overview(period: &Period, mut filter: Filter) -> Result<String> {
    let payments = period.payments();
    let payment = *filter.payment.get_or_insert(payments.first().copied().unwrap_or(Payment::Key));
    let summary = period.summary(&filter)?;
    let unit = payment.unit(&summary.total.totals);
    let mut pages = environment(unit)?;
    let view = context!(days => period.days, ..Value::from_serialize(&filter));
    pages.add_function("query", move |changes: Kwargs| query(&view, &changes));
    Ok(pages.get_template("overview.html")?.render(context!(summary, filter, payments))?)
}

pub(crate) fn session(detail: &SessionDetail, has_replicas: bool) -> Result<String> {
    let totals = &detail.session.row.totals;
    let unit = detail.payment.unit(totals);
    let values = context!(has_replicas, cautions => unit.cautions(totals), ..Value::from_serialize(detail));
    let mut pages = environment(unit)?;
    // This page is about single requests, which often cost less than a cent.
    if unit == Unit::Dollars {
        pages.add_filter("amount", |dollars: f64| Dollars(dollars).precise());
        pages.add_filter("gain", |saved: f64, _plain: f64| as_gain(Dollars(saved).precise()));
    }
    Ok(pages.get_template("session.html")?.render(values)?)
}

fn environment(unit: Unit) -> Result<Environment<'static>> {
    let mut pages = Environment::new();
    for (name, source) in TEMPLATES {
        pages.add_template(name, source)?;
    }
    pages.add_global("is_money", unit == Unit::Dollars);
    pages.add_filter("amount", move |dollars: f64| unit.amount(dollars));
    pages.add_filter("gain", move |saved: f64, plain: f64| unit.gain(saved, plain));
    pages.add_filter("duration", duration);
    pages.add_filter("grouped", grouped);
    Ok(pages)
}

/// The query of the page that is like `view` but for `changes`.
fn query(view: &Value, changes: &Kwargs) -> Result<String, Error> {
    let mut url = Url::parse("page:").expect("a scheme alone is a URL");
    for key in view.try_iter()? {
        let name = key.as_str().unwrap_or_default();
        let value = if changes.has(name) { changes.get(name)? } else { view.get_attr(name)? };
        if !value.is_none() {
            url.query_pairs_mut().append_pair(name, &value.to_string());
        }
    }
    Ok(format!("?{}", url.query().unwrap_or_default()))
}
