//! Checks the policy's `accounts`.

use super::field::{Field, ListOr};
use super::file;
use super::yaml::Mistake;
use crate::domain::policy::accounts::{Accounts, DEFAULT_ROLE, Members, account_id, role_name};

pub fn resolve(field: &Field<ListOr<file::Accounts>>) -> Result<Accounts, Mistake> {
    let (given, place) = match field.get()? {
        None => return Ok(Accounts::default()),
        Some((ListOr::List(list), place)) => {
            return Ok(Accounts { include: list.read_each(place, members)?, ..Accounts::default() });
        }
        Some((ListOr::Section(given), place)) => (given, place),
    };
    let include = given.include.read_each(members)?;
    let exclude = given.exclude.read_each(|text| match members(text)? {
        Members::Organization => Err("that would leave nothing to sweep: exclude accounts or OUs".to_owned()),
        some => Ok(some),
    })?;
    Ok(Accounts {
        include: include
            .ok_or_else(|| place.mistake("`accounts` has no `include`: add `include: organization`, or list ids"))?,
        exclude: exclude.unwrap_or_default(),
        role: given.role.read(role_name)?.unwrap_or_else(|| DEFAULT_ROLE.to_owned()),
    })
}

fn members(text: &str) -> Result<Members, String> {
    let lower = text.trim().to_lowercase();
    let is_part =
        |part: &str, least| (least..=32).contains(&part.len()) && part.bytes().all(|b| b.is_ascii_alphanumeric());
    match lower.split('-').collect::<Vec<_>>().as_slice() {
        ["organization" | "organisation"] => Ok(Members::Organization),
        ["ou", root, unit] if is_part(root, 4) && is_part(unit, 8) => Ok(Members::Unit(lower.clone())),
        _ if text.contains(',') => Err(format!("`{text}` is one value: put a list in brackets, as in [A, B]")),
        _ if lower.starts_with(|c: char| c.is_ascii_digit()) => account_id(text).map(Members::Account),
        _ => Err(format!(
            "`{text}` names no accounts: give a 12-digit id, an OU's id such as ou-ab12-cd34ef56, or `organization`"
        )),
    }
}
