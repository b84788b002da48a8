//! S3 can answer 200 with XML that simply ends, and the SDK parses what there is of it without complaint.

use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::AfterDeserializationInterceptorContextRef;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::config_bag::ConfigBag;

/// For a listing that has no count to check its entries against.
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
        let is_torn = reply.body().bytes().is_some_and(|body| !closes_its_root(&String::from_utf8_lossy(body)));
        if reply.status().is_success() && is_torn { Err("its reply ends part-way".into()) } else { Ok(()) }
    }
}

fn closes_its_root(xml: &str) -> bool {
    let first_element = xml.split('<').skip(1).find(|tag| !tag.starts_with(['?', '!']));
    let root = first_element.and_then(|tag| tag.split(|c: char| c == '>' || c.is_whitespace()).next());
    root.is_some_and(|root| xml.trim_end().ends_with(&format!("</{root}>")))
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
}
