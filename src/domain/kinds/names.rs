//! How commands take the name of a resource, and how messages give it.

use strum::VariantArray;

use super::{IdSyntax, Platform, definition};
use crate::domain::finding::Finding;
use crate::domain::format::{either, shell_word};
use crate::domain::kind::Kind;
use crate::domain::tags::LONGEST_VALUE;
use crate::domain::target::Target;

/// What `--by namespace` calls the GPUs that no pod requests.
pub const UNREQUESTED: &str = "(unrequested)";

/// What someone typed for a resource. A bare name can fit several kinds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Named {
    pub id: String,
    pub kinds: Vec<Kind>,
    /// Whether it can be the `Name` tag of an instance or a volume.
    pub may_be_tag: bool,
}

/// Reads `KIND/ID`, or tells the kinds that an id could be of from its form.
pub fn parse_name(text: &str) -> Result<Named, String> {
    let text = within_label(text.trim());
    let of_kind = |kind: &Kind| Some((*kind, text.strip_prefix(&format!("{kind}/"))?));
    if let Some((kind, id)) = Kind::VARIANTS.iter().find_map(of_kind) {
        let id = definition(kind).id.read(id).ok_or_else(|| {
            format!("`{id}` is not the id of any {kind} that a command can take: give it as a report shows it")
        })?;
        return Ok(Named { id: id?, kinds: vec![kind], may_be_tag: false });
    }
    let (by_name, by_form): (Vec<Kind>, Vec<Kind>) = Kind::VARIANTS.iter().copied().partition(is_name);
    if let Some((kind, id)) = by_form.into_iter().find_map(|kind| Some((kind, definition(kind).id.read(text)?))) {
        return Ok(Named { id: id?, kinds: vec![kind], may_be_tag: false });
    }
    // A name with stranger characters is more likely a mistake, and needs its kind in front.
    let is_plain = text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b));
    let kinds =
        Vec::from_iter(by_name.into_iter().filter(|kind| is_plain && definition(*kind).id.read(text).is_some()));
    if kinds.is_empty() {
        return Err(format!(
            "`{text}` is not the id of a resource: give one as a report shows it, such as i-0123456789abcdef0 or an \
             endpoint's name, or as KIND/NAME"
        ));
    }
    Ok(Named { id: text.to_owned(), kinds, may_be_tag: true })
}

/// A report prints `name (id)`. Any other text is itself.
fn within_label(text: &str) -> &str {
    let id = text.strip_suffix(')').and_then(|text| text.rsplit_once(" (")).map(|(_, id)| id);
    let by_form = |id: &&str| Kind::VARIANTS.iter().any(|kind| !is_name(kind) && could_be_id_of(*kind, id));
    id.filter(by_form).unwrap_or(text)
}

fn is_name(kind: &Kind) -> bool {
    matches!(definition(*kind).id, IdSyntax::Name | IdSyntax::QualifiedName(_))
}

pub fn could_be_id_of(kind: Kind, text: &str) -> bool {
    definition(kind).id.read(text).is_some()
}

/// An id as reports have it, however a command would take it. Any other text is itself.
pub fn plain_id(text: &str) -> String {
    parse_name(text).map_or_else(|_| text.to_owned(), |named| named.id)
}

/// The same as [`parse_name`], but what has the form of no id may still be a `Name` tag.
pub fn parse_any_name(text: &str) -> Result<Named, String> {
    let text = text.trim();
    let is_tag = (1..=LONGEST_VALUE).contains(&text.chars().count()) && !text.contains("://");
    let has_kind = Kind::VARIANTS.iter().any(|kind| text.starts_with(&format!("{kind}/")));
    match parse_name(text) {
        Err(_) if is_tag && !has_kind => Ok(Named { id: text.to_owned(), kinds: Vec::new(), may_be_tag: true }),
        parsed => parsed,
    }
}

/// How a message spells it, as one word of a command. A bare name that turns out to be shared is refused with both spellings.
pub fn spelling(target: &Target) -> String {
    match definition(target.kind).id {
        IdSyntax::QualifiedName(_) => shell_word(&target.to_string()),
        _ => shell_word(&target.id),
    }
}

/// The namespace that a finding or an action is counted under, if its kind has namespaces.
pub fn namespace_of(kind: Kind, id: &str) -> Option<&str> {
    if let IdSyntax::Path { namespace, .. } = definition(kind).id { namespace(id) } else { None }
}

/// Whether it is of GPUs that no pod requests, which no reading has shown idle.
pub fn is_unrequested(finding: &Finding) -> bool {
    namespace_of(finding.resource, &finding.id) == Some(UNREQUESTED)
}

impl Named {
    pub fn targets(&self) -> impl Iterator<Item = Target> {
        self.kinds.iter().map(|kind| Target::new(*kind, &self.id))
    }

    pub fn is_in_a_cluster(&self) -> bool {
        self.kinds.iter().any(|kind| definition(*kind).platform == Platform::Kubernetes)
    }

    /// Refuses a name that resources of several of its kinds are `found` to have.
    pub fn require_one_kind(&self, found: impl Iterator<Item = Kind> + Clone) -> Result<(), String> {
        let meant = self.targets().filter(|target| found.clone().any(|kind| kind == target.kind));
        match Vec::from_iter(meant.map(|target| shell_word(&target.to_string()))).as_slice() {
            [] | [_] => Ok(()),
            several => Err(format!("more than one kind of resource is named {}: give {}", self.id, either(several))),
        }
    }
}

/// For a stored button press that names no kind. When those were written, no two kinds had ids of one form.
pub fn kind_by_form(id: &str) -> Kind {
    parse_name(id).ok().and_then(|named| named.kinds.first().copied()).unwrap_or(Kind::Other)
}
