//! TLS through rustls, with as much checking of the server as `sslmode` asks for.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor as verify_issuer;
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{
    CertificateDer, PrivateKeyDer, ServerName, SubjectPublicKeyInfoDer, UnixTime,
};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore};
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::der::{Decode, Encode};

use super::url::{Parameters, invalid};
use crate::error::Result;

/// What must be right about the server's certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Check {
    Nothing,
    Issuer,
    IssuerAndName,
}

/// The first three are paths of PEM files.
pub(super) struct Tls {
    roots: Option<String>,
    certificate: Option<String>,
    key: Option<String>,
    sends_name: bool,
}

impl Tls {
    pub(super) fn from_url(url: &mut Parameters) -> Result<Self> {
        Ok(Self {
            roots: url.text("sslrootcert"),
            certificate: url.text("sslcert"),
            key: url.text("sslkey"),
            sends_name: url.choice("sslsni", &["0", "1"])? != Some("0"),
        })
    }

    pub(super) fn has_roots(&self) -> bool {
        self.roots.is_some()
    }

    pub(super) fn connector(&self, check: Check) -> Result<MakeRustlsConnect> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match (check, self.roots.as_deref()) {
            (Check::Nothing, _) => Vec::new(),
            // Anyone can get a certificate from a public authority, for a name of their own.
            (Check::Issuer, None | Some("system")) => {
                return Err(invalid("the system's roots need sslmode=verify-full"));
            }
            (_, None | Some("system")) => rustls_native_certs::load_native_certs().certs,
            (_, Some(path)) => certificates("sslrootcert", path)?,
        });

        #[allow(deprecated, reason = "a program that wants post-quantum TLS installs a provider")]
        let ring = || Arc::new(crypto::ring::default_provider());
        let provider = CryptoProvider::get_default().map_or_else(ring, Arc::clone);
        let algorithms = provider.signature_verification_algorithms;
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| invalid(error.to_string()))?;
        let builder = if check == Check::IssuerAndName {
            builder.with_root_certificates(roots)
        } else {
            let verifier = AnyName { roots: (check == Check::Issuer).then_some(roots), algorithms };
            builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
        };
        let mut config = match (&self.certificate, &self.key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate), Some(key)) => {
                let key = PrivateKeyDer::from_pem_file(key)
                    .map_err(|_| invalid("`sslkey` is not a readable, unencrypted PEM key"))?;
                builder
                    .with_client_auth_cert(certificates("sslcert", certificate)?, key)
                    .map_err(|error| invalid(format!("`sslcert` and `sslkey`: {error}")))?
            }
            _ => return Err(invalid("`sslcert` and `sslkey` go together")),
        };
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        config.enable_sni = self.sends_name;
        Ok(MakeRustlsConnect::new(config))
    }
}

fn certificates(parameter: &str, path: &str) -> Result<Vec<CertificateDer<'static>>> {
    let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let found = read.ok().filter(|certificates| !certificates.is_empty());
    found.ok_or_else(|| invalid(format!("`{parameter}` is not a readable PEM certificate")))
}

/// For the modes below `verify-full`, which rustls does not have. The server must still prove that
/// it holds its certificate's key, since channel binding rests on that.
#[derive(Debug)]
struct AnyName {
    /// `None` if any issuer will do.
    roots: Option<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

/// rustls reads no X.509 version 1 certificate, which is what older OpenSSL makes by default.
fn public_key(certificate: &[u8]) -> Result<SubjectPublicKeyInfoDer<'static>, CertificateError> {
    let parsed = x509_cert::Certificate::from_der(certificate);
    let key = parsed.and_then(|parsed| parsed.tbs_certificate().subject_public_key_info().to_der());
    key.map(Into::into).map_err(|_| CertificateError::BadEncoding)
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            verify_issuer(&certificate.try_into()?, roots, chain, now, self.algorithms.all)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let key = public_key(certificate)?;
        let key =
            webpki::RawPublicKeyEntity::try_from(&key).or(Err(CertificateError::BadEncoding))?;
        let offered = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let mut algorithms = offered.flat_map(|(_, algorithms)| *algorithms);
        if algorithms.any(|&each| key.verify_signature(each, message, signed.signature()).is_ok()) {
            return Ok(HandshakeSignatureValid::assertion());
        }
        Err(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let key = public_key(certificate)?;
        crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<rustls::SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
