//! The tunnel's TLS client, and the only code that checks a server's certificate. Where nothing is
//! to be checked, it also takes certificates that webpki refuses to parse, such as X.509 version 1.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, ring, verify_tls13_signature_with_raw_key};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{
    CertificateDer, PrivateKeyDer, ServerName, SubjectPublicKeyInfoDer, UnixTime,
};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

use super::keystore::Pem;

/// What a server's certificate must satisfy.
#[derive(Debug)]
pub struct Trust {
    authorities: RootCertStore,
    checks_name: bool,
}

impl Trust {
    /// The public authorities count only if none is `given`.
    pub fn new(given: Option<&Pem>, checks_name: bool) -> Result<Self, Error> {
        let mut authorities = RootCertStore::empty();
        match given {
            None => authorities.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned()),
            Some(pem) => {
                for certificate in CertificateDer::pem_slice_iter(&pem.certificates) {
                    authorities.add(certificate.map_err(|_| CertificateError::BadEncoding)?)?;
                }
            }
        }
        Ok(Self { authorities, checks_name })
    }
}

/// Without `trust`, any server will do that holds the key of the certificate that it shows.
pub fn client_config(trust: Option<Trust>, identity: Option<&Pem>) -> Result<ClientConfig, Error> {
    #[allow(deprecated, reason = "both drivers use ring, and a second library would add nothing")]
    let provider = Arc::new(ring::default_provider());
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let verifier =
        Verifier { trust, algorithms: builder.crypto_provider().signature_verification_algorithms };
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let Some(identity) = identity else { return Ok(builder.with_no_client_auth()) };
    let unreadable = |error| Error::General(format!("the client's certificate or key: {error}"));
    let chain = CertificateDer::pem_slice_iter(&identity.certificates).collect::<Result<_, _>>();
    let key = PrivateKeyDer::from_pem_slice(&identity.key).map_err(unreadable)?;
    // `with_client_auth_cert` would parse the certificate, which may be of version 1 too.
    let key = CertifiedKey::new(chain.map_err(unreadable)?, ring::sign::any_supported_type(&key)?);
    Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))))
}

#[derive(Debug)]
struct Verifier {
    trust: Option<Trust>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(Trust { authorities, checks_name }) = &self.trust {
            let certificate = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &certificate,
                authorities,
                intermediates,
                now,
                self.algorithms.all,
            )?;
            if *checks_name {
                verify_server_name(&certificate, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = public_key(certificate)?;
        let key = webpki::RawPublicKeyEntity::try_from(&key)
            .map_err(|_| CertificateError::BadEncoding)?;
        // In TLS 1.2 a scheme does not fix the curve, so it has several algorithms.
        let of_scheme =
            self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        of_scheme
            .flat_map(|(_, algorithms)| *algorithms)
            .any(|algorithm| key.verify_signature(*algorithm, message, signed.signature()).is_ok())
            .then(HandshakeSignatureValid::assertion)
            .ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature_with_raw_key(
            message,
            &public_key(certificate)?,
            signed,
            &self.algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// webpki reads version 1 only as a trust anchor.
fn public_key(certificate: &CertificateDer<'_>) -> Result<SubjectPublicKeyInfoDer<'static>, Error> {
    let anchor = webpki::anchor_from_trusted_cert(certificate);
    Ok(webpki::spki_for_anchor(&anchor.map_err(|_| CertificateError::BadEncoding)?))
}
