//! How the guard reaches others: proxies, idle connections, and a store that it cannot use.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use rustls::{ServerConnection, StreamOwned};
use serde_json::json;

use crate::replicas::store::Store;
use crate::rig::{Answer, Authority, DeadPort, Rig, Setup, ToolServer};

const POLICY: &str = r#"
version: 1
upstreams:
  api: { http: "${TOOL_URL}/v2", headers: { Authorization: Bearer key-of-the-tool } }
tools:
  send: { upstream: api, request: POST /send }
tasks:
  any: { allow: { send: {} } }
  once: { allow: { send: { max_calls: 1 } } }
"#;
const PASSWORD: &str = "proxy%2Fpassword";
/// `kim:proxy/password`.
const CREDENTIALS: &str = "Basic a2ltOnByb3h5L3Bhc3N3b3Jk";

/// A guard whose only proxy variable is this one.
pub(crate) fn with_proxy(setup: Setup, variable: &str, url: &str) -> Setup {
    let names = ["http_proxy", "https_proxy", "all_proxy", "no_proxy"];
    let setup = names.iter().fold(setup, |setup, name| setup.env(name, "").env(&name.to_uppercase(), ""));
    setup.env(variable, &url.replace("://", &format!("://kim:{PASSWORD}@")))
}

/// A proxy that joins every client to one server, and records what each client said before that.
struct TunnellingProxy {
    address: String,
    greetings: Arc<Mutex<Vec<String>>>,
}

impl TunnellingProxy {
    fn to(server: &ToolServer, greet: fn(&mut TcpStream) -> String) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap().to_string(), greetings: Arc::default() };
        let (greetings, server) =
            (proxy.greetings.clone(), server.url().split_once("://").unwrap().1.to_owned());
        thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                greetings.lock().push(greet(&mut client));
                let server = TcpStream::connect(&server).unwrap();
                for (mut from, mut to) in
                    [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)]
                {
                    thread::spawn(move || io::copy(&mut from, &mut to));
                }
            }
        });
        proxy
    }
}

fn read_head(client: impl Read) -> String {
    let lines = BufReader::new(client).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    lines.collect::<Vec<_>>().join("\n")
}

fn accept_connect(client: &mut TcpStream) -> String {
    let head = read_head(&*client);
    client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").unwrap();
    head
}

fn accept_socks(client: &mut TcpStream) -> String {
    // The answers choose a password as the method, accept the password, and report a connection.
    let answers: [&[u8]; 3] = [&[5, 2], &[1, 0], &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]];
    let step = |answer: &[u8]| {
        let mut message = [0; 512];
        let length = client.read(&mut message).unwrap();
        client.write_all(answer).unwrap();
        String::from_utf8_lossy(&message[..length]).into_owned()
    };
    answers.map(step).concat()
}

fn behind_tls(authority: &Authority) -> Setup {
    let setup = Rig::with(POLICY).env("TOOL_URL", "https://tool.test");
    setup.file("system.pem", authority.pem()).env("SSL_CERT_FILE", "system.pem")
}

#[test]
fn plain_http_goes_to_the_proxy_with_its_whole_url() {
    for variable in ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"] {
        let proxy = ToolServer::http();
        let rig = with_proxy(Rig::with(POLICY), variable, &proxy.url())
            .env("TOOL_URL", "http://tool.test:81")
            .start();
        rig.open("any").call("send", json!({})).completed();
        let request = proxy.last();
        assert_eq!(request.line, "POST http://tool.test:81/v2/send");
        assert_eq!(
            ["host", "proxy-authorization"].map(|name| request.header(name).unwrap()),
            ["tool.test:81", CREDENTIALS]
        );
    }
}

#[test]
fn a_proxys_error_page_does_not_give_the_agent_its_password() {
    let proxy = ToolServer::http();
    let page = format!("No route. Proxy-Authorization: {CREDENTIALS} for kim:proxy/password");
    proxy.on("POST", Answer::body("text/html", page).status(503));
    let rig =
        with_proxy(Rig::with(POLICY), "HTTP_PROXY", &proxy.url()).env("TOOL_URL", "http://tool.test").start();
    let request = rig.agent("POST /proxy/api/send").bearer(&rig.open("any").token);
    let text = request.json(&json!({})).send().text();
    assert!(
        text.starts_with("No route.") && !text.contains(CREDENTIALS) && !text.contains("password"),
        "{text}"
    );
}

#[test]
fn https_goes_through_a_tunnel_and_each_side_gets_only_its_own_credentials() {
    let authority = Authority::new();
    let tool = ToolServer::https(authority.server("tool.test", None));
    let (http, socks) =
        (TunnellingProxy::to(&tool, accept_connect), TunnellingProxy::to(&tool, accept_socks));
    for (scheme, proxy, expected) in [
        ("http", http, ["CONNECT tool.test:443 HTTP/1.1", CREDENTIALS]),
        ("socks5h", socks, ["tool.test", "proxy/password"]),
    ] {
        let rig = with_proxy(behind_tls(&authority), "HTTPS_PROXY", &format!("{scheme}://{}", proxy.address))
            .start();
        rig.open("any").call("send", json!({})).completed();
        let greeting = proxy.greetings.lock()[0].clone();
        assert!(
            expected.iter().all(|it| greeting.contains(it)) && !greeting.contains("key-of"),
            "{greeting}"
        );
        let request = tool.last();
        assert_eq!((&*request.line, request.header("proxy-authorization")), ("POST /v2/send", None));
    }
}

#[test]
fn a_proxy_can_itself_be_reached_over_tls() {
    let (authority, listener) = (Authority::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("https://{}", listener.local_addr().unwrap());
    let [outer, inner] = ["127.0.0.1", "tool.test"]
        .map(|name| ServerConnection::new(authority.server(name, None).into()).unwrap());
    let proxy = thread::spawn(move || {
        let mut tunnel = StreamOwned::new(outer, listener.accept().unwrap().0);
        let connect = read_head(&mut tunnel);
        tunnel.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        let mut tool = StreamOwned::new(inner, tunnel);
        let request = read_head(&mut tool);
        tool.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").unwrap();
        (connect, request, tool)
    });
    let rig = with_proxy(behind_tls(&authority), "https_proxy", &url).start();
    rig.open("any").call("send", json!({})).completed();
    let (connect, request, _) = proxy.join().unwrap();
    assert!(
        connect.starts_with("CONNECT tool.test:443 ") && request.starts_with("POST /v2/send "),
        "{connect}{request}"
    );
}

#[test]
fn a_tool_on_loopback_is_reached_directly() {
    let proxy = ToolServer::http();
    let rig = with_proxy(Rig::with(POLICY), "ALL_PROXY", &proxy.url()).start();
    rig.open("any").call("send", json!({})).completed();
    assert_eq!((proxy.count(), rig.tool.last().header("proxy-authorization")), (0, None));
}

#[test]
fn a_proxy_that_refuses_costs_no_budget_and_its_password_is_not_shown() {
    let (authority, proxy, dead) = (Authority::new(), ToolServer::http(), DeadPort::new());
    proxy.on("", Answer::body("text/plain", CREDENTIALS).status(407));
    for (tool, url) in [("http", proxy.url()), ("https", proxy.url()), ("https", dead.url())] {
        let setup = with_proxy(behind_tls(&authority), "ALL_PROXY", &url).env("TASKGATE_LOG_LEVEL", "trace");
        let rig = setup.env("TOOL_URL", &format!("{tool}://tool.test")).start();
        let task = rig.open("once");
        let replies = [(); 2].map(|()| task.call("send", json!({})).failed());
        assert_eq!(replies[1]["message"], "the tool could not be reached");
        rig.stop();
        let seen = format!("{replies:?}{}{}", rig.log(), rig.folder.stored());
        assert!(
            seen.contains("the proxy") && !seen.contains("password") && !seen.contains(CREDENTIALS),
            "{seen}"
        );
    }
    assert_eq!(proxy.count(), 4);
    let run = with_proxy(behind_tls(&authority), "HTTPS_PROXY", "ftp://127.0.0.1").start_fails();
    assert!(!run.says("`HTTPS_PROXY` is not").stderr.contains(PASSWORD));
}

#[test]
fn a_connection_is_not_used_near_the_end_of_the_time_that_its_server_names() {
    let rig = Rig::start(POLICY);
    rig.tool.on("POST", Answer::json(json!(1)).header("Keep-Alive", "timeout=1, max=100"));
    let task = rig.open("any");
    task.call("send", json!({})).completed();
    thread::sleep(Duration::from_millis(900));
    task.call("send", json!({})).completed();
    assert_eq!(rig.tool.last().connection, 1);
}

#[test]
fn a_status_that_invites_a_retry_gets_none() {
    let rig = Rig::start(POLICY);
    let statuses = [307, 401, 407, 408, 421, 425, 429, 502, 503, 504];
    for status in statuses {
        let answer = Answer::empty(status).header("Retry-After", "0").header("Location", "/v2/send/");
        rig.tool.on("POST", answer.header("WWW-Authenticate", "Bearer"));
        assert_eq!(rig.open("any").call("send", json!({})).failed()["upstream_status"], status);
    }
    assert_eq!(rig.tool.count(), statuses.len());
}

#[test]
#[ignore = "needs valkey-server"]
fn a_store_in_cluster_mode_stops_the_start() {
    let bus = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let store = Store::start(&format!("--cluster-enabled yes --cluster-port {bus}"));
    let start = || Rig::with(POLICY).env("TASKGATE_STORE", &store.url()).start_fails();
    start().says("cluster mode");
    // A cluster of one node that has every slot would accept the first commands.
    let mut connection = redis::Client::open(store.url()).unwrap().get_connection().unwrap();
    redis::cmd("CLUSTER").arg("ADDSLOTSRANGE").arg(0).arg(16383).exec(&mut connection).unwrap();
    start().says("cluster mode");
}
