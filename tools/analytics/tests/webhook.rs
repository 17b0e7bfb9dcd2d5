//! The webhook against an HTTP server on the loopback interface.
#![cfg(feature = "webhook")]

use std::time::{Duration, Instant};

use tickcast_analytics::{Deliveries, Webhook, WebhookOptions};
use tiny_http::{Header, Request, Response, Server};

const TIMEOUT: Duration = Duration::from_secs(60);

fn start(timeout: Duration, retries: u32, queue: usize) -> (Server, Webhook) {
    let (server, mut options) = (Server::http("127.0.0.1:0").unwrap(), WebhookOptions::default());
    options.timeout = timeout;
    options.retries = retries;
    options.queue = queue;
    let webhook = Webhook::start(&format!("http://{}/alerts?token=1", server.server_addr()), options).unwrap();
    (server, webhook)
}

fn post(webhook: &Webhook, key: &str) -> bool {
    webhook.post(key.into(), format!("[{key:?}]").into())
}

fn expect(server: &Server, key: &str) -> Request {
    let (mut request, mut body) = (server.recv_timeout(TIMEOUT).unwrap().expect("no request came"), String::new());
    request.as_reader().read_to_string(&mut body).unwrap();
    let header = |name| request.headers().iter().find(|header| header.field.equiv(name)).unwrap().value.as_str();
    assert_eq!((request.method().as_str(), request.url()), ("POST", "/alerts?token=1"));
    assert_eq!((header("Idempotency-Key"), header("Content-Type")), (key, "application/json"));
    assert_eq!(body, format!("[{key:?}]"));
    request
}

fn settled(webhook: &Webhook) -> Deliveries {
    let start = Instant::now();
    while webhook.deliveries().waiting > 0 {
        assert!(start.elapsed() < TIMEOUT);
        std::thread::sleep(Duration::from_millis(2));
    }
    webhook.deliveries()
}

#[test]
fn only_passing_failures_are_retried_and_with_the_same_key() {
    let (server, webhook) = start(TIMEOUT, 2, 10);
    assert!(["a", "b", "c", "d"].iter().all(|key| post(&webhook, key)));
    let answers = [("a", 503), ("a", 429), ("a", 204), ("b", 404), ("c", 302), ("d", 500), ("d", 500), ("d", 502)];
    for (key, status) in answers {
        let elsewhere = Header::from_bytes("Location", "/elsewhere").unwrap();
        expect(&server, key).respond(Response::empty(status).with_header(elsewhere)).unwrap();
    }
    let deliveries = settled(&webhook);
    assert_eq!((deliveries.delivered, deliveries.failed), (1, 3));
    assert_eq!(deliveries.last_error.as_deref(), Some("HTTP status 502"));
}

#[test]
fn an_endpoint_that_never_answers_times_out() {
    // The kernel accepts the connections, and nobody reads them.
    let (listener, mut options) = (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), WebhookOptions::default());
    options.timeout = Duration::from_millis(100);
    options.retries = 1;
    let webhook = Webhook::start(&format!("http://{}/secret", listener.local_addr().unwrap()), options).unwrap();
    assert!(post(&webhook, "a"));
    let Deliveries { failed, last_error, .. } = settled(&webhook);
    assert!(
        failed == 1 && last_error.as_ref().is_some_and(|why| why.contains("timeout") && !why.contains("secret")),
        "{last_error:?}"
    );
}

#[test]
fn a_stuck_endpoint_fills_the_queue_and_holds_up_nobody() {
    let (server, webhook) = start(TIMEOUT, 0, 2);
    assert!(post(&webhook, "a"));
    let unanswered = expect(&server, "a");
    assert_eq!(["b", "c", "d", "e"].map(|key| post(&webhook, key)), [true, true, false, false]);
    unanswered.respond(Response::from_string("ok")).unwrap();
    for key in ["b", "c"] {
        expect(&server, key).respond(Response::from_string("ok")).unwrap();
    }
    let deliveries = settled(&webhook);
    assert_eq!((deliveries.delivered, deliveries.dropped, deliveries.failed), (3, 2, 0));
}

#[test]
fn only_http_urls_are_taken() {
    for url in ["", "127.0.0.1:1/a", "ftp://127.0.0.1/", "http://", "http://:1/", "http://127.0.0.1/a b"] {
        assert!(Webhook::start(url, WebhookOptions::default()).is_err(), "{url:?}");
    }
}
