//! The client for all downloads.

use std::sync::Arc;
use std::time::Duration;

pub fn http_agent() -> ureq::Agent {
    #[expect(deprecated, reason = "the other provider needs cmake and a long build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = ureq::tls::TlsConfig::builder().unversioned_rustls_crypto_provider(provider);
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_global(Some(Duration::from_secs(600)));
    config.build().into()
}
