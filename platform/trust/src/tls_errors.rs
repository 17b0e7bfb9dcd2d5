//! Turns a failure of TLS into its cause and cure. "It" is the peer, whom the caller names.

use rustls::{AlertDescription as Alert, CertificateError as Flaw, Error};

use crate::TrustError;

const SAME_AUTHORITY: &str = "give both sides directories from one `tickcast keygen` (--tls-dir)";
const RENEW: &str = "check the clocks, or issue a new one with `tickcast keygen`";
const PURPOSE: &str = "a server needs one from `tickcast keygen DIR --server NAME`";

pub(crate) fn explain(error: &Error, is_client: bool) -> TrustError {
    TrustError(match error {
        Error::InvalidMessage(_) if is_client => {
            "it does not speak TLS; give the server a certificate, or leave out --tls-dir here".into()
        }
        Error::InvalidMessage(_) => "it does not speak TLS; give it a client certificate (--tls-dir)".into(),
        Error::NoCertificatesPresented => "it has no TLS certificate; issue one with `tickcast keygen`".into(),
        Error::InvalidCertificate(flaw) => match flaw {
            Flaw::UnknownIssuer | Flaw::BadSignature => {
                format!("its TLS certificate is not from the authority in this side's ca.crt; {SAME_AUTHORITY}")
            }
            Flaw::Expired | Flaw::ExpiredContext { .. } => format!("its TLS certificate has expired; {RENEW}"),
            Flaw::NotValidYet | Flaw::NotValidYetContext { .. } => {
                format!("its TLS certificate is not valid yet; {RENEW}")
            }
            Flaw::NotValidForNameContext { expected, .. } => format!(
                "its TLS certificate does not name {0}; reach it by a name or address that it has, or issue one with \
                 `tickcast keygen DIR --server NAME --host {0}`",
                expected.to_str()
            ),
            Flaw::InvalidPurpose | Flaw::InvalidPurposeContext { .. } if is_client => {
                format!("its TLS certificate is not a server's; {PURPOSE}")
            }
            other => format!("its TLS certificate cannot be used ({other}); issue one with `tickcast keygen`"),
        },
        Error::AlertReceived(Alert::UnknownCA | Alert::DecryptError) => {
            format!("it does not trust the authority of this side's TLS certificate; {SAME_AUTHORITY}")
        }
        Error::AlertReceived(Alert::CertificateExpired) => {
            format!("it says that this side's TLS certificate has expired, or is not valid yet; {RENEW}")
        }
        Error::AlertReceived(Alert::BadCertificate | Alert::UnsupportedCertificate) => {
            format!("it refuses this side's TLS certificate for its names or purpose; {PURPOSE}, with --host")
        }
        other => format!("TLS failed: {other}; check that it is tickcast, with the right directory (--tls-dir)"),
    })
}
