//! A plain cache in a bucket of any server that speaks S3.

use super::web::{Transport, no_retries};
use crate::link::{Link, root_cause};
use crate::{BucketSettings, Keys};
use object_store::aws::{AmazonS3Builder, AwsCredential};
use object_store::{ObjectStore, StaticCredentialProvider};
use std::sync::Arc;

pub fn open(link: &Arc<Link>, bucket: &str) -> Result<Box<dyn ObjectStore>, String> {
    let BucketSettings { endpoint, region, keys } = &link.settings.bucket;
    let region = region.as_deref().unwrap_or("us-east-1");
    let endpoint = match endpoint {
        Some(address) => address.to_string(),
        None if region.starts_with("cn-") => format!("https://s3.{region}.amazonaws.com.cn"),
        None => format!("https://s3.{region}.amazonaws.com"),
    };
    let mut builder = AmazonS3Builder::new()
        .with_http_connector(Transport::new(link, &endpoint)?)
        .with_endpoint(endpoint)
        .with_bucket_name(bucket)
        .with_region(region)
        .with_retry(no_retries());
    let given = |key_id: &str, secret_key: &str, token: Option<String>| {
        let credential =
            AwsCredential { key_id: key_id.into(), secret_key: secret_key.into(), token };
        Arc::new(StaticCredentialProvider::new(credential))
    };
    let failure =
        |it: object_store::Error| link.message(&format!("cannot be used: {}", root_cause(&it)));
    // A builder that is given no keys asks the cloud's metadata address for some.
    match keys {
        Keys::Anonymous => {
            builder = builder.with_credentials(given("", "", None)).with_skip_signature(true)
        }
        Keys::Given { id, secret, session_token } => {
            builder = builder.with_credentials(given(id, secret, session_token.clone()))
        }
        Keys::Service(settings) => {
            for (name, value) in settings {
                builder = builder.with_config(name.to_lowercase().parse().map_err(failure)?, value);
            }
        }
    }
    Ok(Box::new(builder.build().map_err(failure)?))
}
