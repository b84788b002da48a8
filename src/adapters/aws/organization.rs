//! The accounts of an organization, or of one of its units.

use aws_sdk_organizations::types::Account;

use super::Aws;
use crate::domain::access::{Access, Grant, Need};
use crate::domain::fetched::Fault;
use crate::domain::policy::accounts::Members;

pub const GRANTS: &[Grant] = &[
    Grant::new("ListOrganization", Access::Read, &["organizations:ListAccounts"])
        .on(&["*"])
        .needed_by(&[Need::Organization])
        .at_home(),
    Grant::new(
        "ListUnits",
        Access::Read,
        &["organizations:ListAccountsForParent", "organizations:ListOrganizationalUnitsForParent"],
    )
    .on(&["arn:{partition}:organizations::*:ou/*"])
    .needed_by(&[Need::Units])
    .at_home(),
];

impl Aws {
    /// The active accounts that `members` stands for.
    pub async fn accounts_of(&self, members: &Members) -> Result<Vec<String>, Fault> {
        if let Members::Account(id) = members {
            return Ok(vec![id.clone()]);
        }
        let home = self.home();
        let (client, caller) = (client!(aws_sdk_organizations, &home.config), &home.caller);
        let Members::Unit(unit) = members else {
            return caller.list("ListAccounts", all_pages!(client.list_accounts()), |page| active(page.accounts)).await;
        };
        let (mut ids, mut units, mut next) = (Vec::new(), vec![unit.clone()], 0);
        while let Some(unit) = units.get(next).cloned() {
            let pages = all_pages!(client.list_accounts_for_parent().parent_id(&unit));
            caller.pages("ListAccountsForParent", pages, |page| ids.extend(active(page.accounts))).await?;
            let pages = all_pages!(client.list_organizational_units_for_parent().parent_id(&unit));
            let inner = caller.list("ListOrganizationalUnitsForParent", pages, |page| {
                page.organizational_units.into_iter().flatten().filter_map(|unit| unit.id)
            });
            let mut inner: Vec<_> = inner.await?;
            inner.retain(|id| !units.contains(id));
            units.extend(inner);
            next += 1;
        }
        Ok(ids)
    }
}

fn active(accounts: Option<Vec<Account>>) -> impl Iterator<Item = String> {
    let is_active = |account: &Account| account.state().is_none_or(|state| state.as_str() == "ACTIVE");
    accounts.into_iter().flatten().filter(is_active).filter_map(|account| account.id)
}
