//! Checks the policy's `owners`.

use jiff::civil::Date;

use super::field::Field;
use super::file;
use super::yaml::Mistake;
use crate::domain::hours::{Holidays, Week, Zone};
use crate::domain::policy::owners::{Owners, email};
use crate::domain::policy::values;

const MOST_HOLIDAYS: usize = 500;

pub fn resolve(field: &Field<file::Owners>) -> Result<Owners, Mistake> {
    let Some((given, section)) = field.get()? else { return Ok(Owners::default()) };
    let weeks = given.hours.read_each(|text| Week::parse(text, &Week::default()))?;
    let week = weeks.map(Week::union).transpose().map_err(|why| given.hours.place().unwrap_or(section).mistake(why))?;
    let holidays = given.holidays.read_each(holiday)?.unwrap_or_default();
    if holidays.len() > MOST_HOLIDAYS {
        let message = format!("this is over {MOST_HOLIDAYS} holidays: remove those that have passed");
        return Err(given.holidays.place().unwrap_or(section).mistake(message));
    }
    Ok(Owners {
        zone: given.timezone.read(Zone::parse)?,
        week: week.unwrap_or_default(),
        holidays: Holidays::new(holidays.into_iter().collect()),
        email_domain: given.email_domain.read(domain)?,
        aliases: given.aliases.read_by_name("alias", address)?,
    })
}

fn holiday(text: &str) -> Result<Date, String> {
    // The parser would also take a time after the date, and drop it.
    let date = text.trim().parse().ok().filter(|_| text.trim().len() == "2027-01-01".len());
    date.ok_or_else(|| format!("`{text}` is not a date: list each day, year first, as in [2027-01-01, 2027-12-24]"))
}

fn domain(text: &str) -> Result<String, String> {
    let name = values::name(text)?.trim_start_matches('@').to_lowercase();
    email(&format!("owner@{name}"))
        .map(|_| name)
        .ok_or_else(|| format!("`{text}` is not one domain: give what follows the @, such as example.com"))
}

fn address(text: &str) -> Result<String, String> {
    email(text).ok_or_else(|| format!("`{text}` is not an email address: give the one that its owner has in Slack"))
}
