//! S3's settings, from the environment. What is wrong is refused here, without repeating a value that may be secret.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::AmazonS3Builder;
use object_store::path::Path;
use object_store::{BackoffConfig, ClientOptions, RetryConfig};
use reqwest::Url;

use crate::blocking::Backend;

type Variables = BTreeMap<String, String>;

/// Without it the instance metadata service is never asked, since elsewhere anything may answer at its address.
const INSTANCE_ROLE: &str = "TICKCAST_AWS_INSTANCE_ROLE";
/// Each set of variables that gives `object_store` credentials.
const SOURCES: [&[&str]; 4] = [
    &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"],
    &["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"],
    &["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"],
    &["AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"],
];
const SECRETS: [&str; 4] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_TOKEN"];
/// In the order in which they count.
const ENDPOINTS: [&str; 3] = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"];
const REGIONS: [&str; 2] = ["AWS_REGION", "AWS_DEFAULT_REGION"];
/// How long a read may be silent, and how long any one request may take.
const READ_SILENCE: Duration = Duration::from_secs(4);
const REQUEST_TIME: Duration = Duration::from_secs(120);

/// `place` is `BUCKET/PREFIX`.
pub(crate) fn backend(place: &str, variables: &Variables) -> Result<Backend, String> {
    let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
    let prefix = Path::parse(prefix).ok().filter(|_| is_name(bucket));
    let prefix = prefix.ok_or("write s3://BUCKET/PREFIX, with no keys, no port and no empty or dotted level")?;
    let (builder, is_plain) = settings(variables)?;
    // It fails if there already is one, which will do.
    #[allow(deprecated, reason = "the other provider is a large C build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client =
        ClientOptions::new().with_allow_http(is_plain).with_no_system_certificates(is_plain && has_keys(variables));
    let client = client.with_timeout(REQUEST_TIME);
    // Retries are few, since the callers try again and must be able to say that the store is failing.
    let backoff = BackoffConfig { max_backoff: Duration::from_millis(200), ..BackoffConfig::default() };
    let retry = RetryConfig { backoff, max_retries: 2, retry_timeout: Duration::from_secs(2) };
    let build = |client| {
        let built =
            builder.clone().with_bucket_name(bucket).with_client_options(client).with_retry(retry.clone()).build();
        built.map(Arc::new).map_err(|cause| format!("the AWS_* variables cannot be used: {cause}"))
    };
    Ok(Backend {
        location: format!("s3://{bucket}/{prefix}").trim_end_matches('/').into(),
        prefix,
        folder: None,
        reader: build(client.clone().with_read_timeout(READ_SILENCE))?,
        writer: build(client)?,
        read_time: REQUEST_TIME,
        secrets: SECRETS.iter().filter_map(|name| variables.get(*name).cloned()).collect(),
    })
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
}

fn has_keys(variables: &Variables) -> bool {
    variables.contains_key(SOURCES[0][0])
}

/// Also gives whether the endpoint is plain HTTP.
fn settings(variables: &Variables) -> Result<(AmazonS3Builder, bool), String> {
    let first_of = |names: &[&'static str]| names.iter().find_map(|&name| Some((name, variables.get(name)?)));
    let is_true = |name| variables.get(name).is_some_and(|value| value == "1" || value == "true");
    let has_source = SOURCES.iter().any(|names| names.iter().all(|name| variables.contains_key(*name)));
    let is_anonymous = is_true("AWS_SKIP_SIGNATURE");
    if !has_source && !is_anonymous && !is_true(INSTANCE_ROLE) {
        return Err(format!(
            "S3 needs credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; or {INSTANCE_ROLE}=1 to ask the \
             EC2 instance metadata service; or AWS_SKIP_SIGNATURE=true for a public bucket"
        ));
    }
    let is_unfit =
        |name: &&&str| variables.get(**name).is_some_and(|value| value.chars().any(|it| !(' '..='~').contains(&it)));
    if let Some(name) = SECRETS.iter().find(is_unfit) {
        return Err(format!("{name} holds a line break, or another character that cannot be sent"));
    }
    let known = variables.iter().filter(|(name, _)| name.starts_with("AWS_"));
    let known = known.filter_map(|(name, value)| Some((name.to_ascii_lowercase().parse().ok()?, value)));
    let mut builder = known.fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value));
    if is_anonymous && !has_source {
        // Never sent. They keep it from choosing the metadata service.
        builder = builder.with_access_key_id("").with_secret_access_key("");
    }
    match first_of(&REGIONS) {
        Some((name, region)) if !is_name(region) => return Err(format!("{name} is not a region, like eu-west-1")),
        Some((_, region)) => builder = builder.with_region(region),
        None => {}
    }
    let Some((name, endpoint)) = first_of(&ENDPOINTS) else { return Ok((builder, false)) };
    let is_fit = |url: &Url| {
        let has_more = !url.username().is_empty() || url.password().or(url.query()).or(url.fragment()).is_some();
        ["http", "https"].contains(&url.scheme())
            && !has_more
            && endpoint.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._:/[]".contains(&byte))
    };
    let url = Url::parse(endpoint).ok().filter(is_fit);
    let url = url.ok_or(format!("{name} must be like https://HOST:PORT, with no user or password"))?;
    Ok((builder.with_endpoint(endpoint), url.scheme() == "http"))
}

#[cfg(test)]
mod tests;
