//! S3 can answer 200 with XML that simply ends, and the SDK parses what there is of it without complaint.
//! What is missing could be a keep tag, so the replies of every service are checked.

use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::AfterDeserializationInterceptorContextRef;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::config_bag::ConfigBag;

#[derive(Debug)]
pub struct WholeXml;

impl Intercept for WholeXml {
    fn name(&self) -> &'static str {
        "WholeXml"
    }

    fn read_after_deserialization(
        &self,
        context: &AfterDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let reply = context.response();
        // An object's body is streamed, and has no bytes here.
        let xml = reply.body().bytes().filter(|body| body.trim_ascii_start().starts_with(b"<"));
        let is_torn = xml.is_some_and(|xml| !closes_its_root(&String::from_utf8_lossy(xml)));
        if reply.status().is_success() && is_torn { Err("its reply ends part-way".into()) } else { Ok(()) }
    }
}

fn closes_its_root(xml: &str) -> bool {
    let Some(root) = xml.split('<').skip(1).find(|tag| !tag.starts_with(['?', '!'])) else { return false };
    let name = root.split(|c: char| c == '>' || c.is_whitespace()).next().unwrap_or_default();
    root.trim_end().ends_with("/>") || xml.trim_end().ends_with(&format!("</{name}>"))
}

#[cfg(test)]
mod tests {
    use super::closes_its_root;

    #[test]
    fn a_listing_cut_anywhere_is_not_whole() {
        let xml = r#"<?xml version="1.0"?><List xmlns="x"><IsTruncated>false</IsTruncated><Version></Version></List>"#;
        assert!(closes_its_root(&format!("{xml}\n")));
        assert!((0..xml.len()).all(|end| !closes_its_root(&xml[..end])));
    }

    #[test]
    fn an_empty_root_is_whole() {
        assert!(closes_its_root("<?xml version=\"1.0\"?>\n<VersioningConfiguration xmlns=\"http://x/\"/>\n"));
        assert!(!closes_its_root("<Tagging><TagSet/>"));
    }
}
