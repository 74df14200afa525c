//! Replicas with stores of their own and a common Valkey or Redis server.
//!
//! These tests run with `--ignored`. `REDIS_SERVER` names the server's program, and the one for TLS needs `openssl` too.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use super::fitting::{Conversation, Framework, answer_with_summary, start};
use crate::support::{Folder, Server};

const TURNS: usize = 90;

struct Redis {
    process: Child,
    port: u16,
}

impl Redis {
    /// `port_option` is the option that takes the port, and `options` are any others.
    fn start_with(port_option: &str, options: &[&str]) -> Redis {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut command = Command::new(std::env::var("REDIS_SERVER").unwrap_or("valkey-server".into()));
        command.args(["--bind", "127.0.0.1", "--save", "", port_option, &port.to_string()]).args(options);
        let mut redis = Redis { process: command.stdout(Stdio::null()).spawn().unwrap(), port };
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            assert!(redis.process.try_wait().unwrap().is_none(), "the Redis server has ended");
            std::thread::sleep(Duration::from_millis(10));
        }
        redis
    }

    fn start() -> Redis {
        Redis::start_with("--port", &[])
    }

    fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    fn replicas(&self, count: usize) -> Vec<Server> {
        (0..count).map(|_| start(&folder_sharing_at(&self.url()))).collect()
    }

    fn keys(&self) -> u64 {
        redis::cmd("DBSIZE").query(&mut redis::Client::open(self.url()).unwrap()).unwrap()
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn folder_sharing_at(url: &str) -> Folder {
    Folder::new(&json!({"store": {"durability": "process", "shared": url}}))
}

/// Plays one conversation with the replicas in turn. Returns its prompts, and how many summaries were written.
fn play(format: &'static str, replicas: &mut [Server]) -> (Vec<Vec<Value>>, u64) {
    let (mut framework, mut conversation) = (Framework::new(format, 9000), Conversation::default());
    let mut prompts = Vec::new();
    for turn in 0..TURNS {
        framework.turn(&mut replicas[turn % replicas.len()], &mut conversation).unwrap();
        assert_eq!(framework.result["warnings"], json!([]));
        prompts.push(framework.prompt.clone());
    }
    (prompts, framework.summaries)
}

#[test]
#[ignore = "needs a Redis server"]
fn three_replicas_make_the_prompts_and_summaries_of_one() {
    for format in ["anthropic", "openai-responses", "openai-chat"] {
        let (alone, summaries) = play(format, &mut Redis::start().replicas(1));
        let redis = Redis::start();
        let (together, shared_summaries) = play(format, &mut redis.replicas(3));
        let rewrites =
            |prompts: &[Vec<Value>]| prompts.windows(2).filter(|pair| !pair[1].starts_with(&pair[0])).count();
        println!("{format}: {summaries} summaries and {} rewrites", rewrites(&alone));
        assert!(summaries > 3);
        assert_eq!((shared_summaries, rewrites(&together)), (summaries, rewrites(&alone)), "{format}");
    }
}

#[test]
#[ignore = "needs a Redis server"]
fn replicas_that_are_asked_at_once_write_one_summary() {
    let (mut framework, mut conversation) = (Framework::new("anthropic", 9001), Conversation::default());
    let mut elsewhere = Server::new();
    while framework.result["events"][0]["type"] != "compaction" {
        framework.turn(&mut elsewhere, &mut conversation).unwrap();
    }
    let redis = Redis::start();
    let mut replicas = redis.replicas(2);
    let params = framework.params(&conversation);
    replicas[0].send("context.fit", params.clone());
    let mut summaries = [0, 0];
    let mut requests = Vec::new();
    for index in 0..2 {
        requests.push(loop {
            let mut message = replicas[index].receive();
            if message["method"] == "summarizer.complete" {
                // The second replica is asked while the first is waiting for its summary.
                if summaries == [0, 0] {
                    replicas[1].send("context.fit", params.clone());
                    assert_eq!(replicas[1].receive_within(Duration::from_millis(300)), None);
                }
                summaries[index] += 1;
                answer_with_summary(&mut replicas[index], &message);
            } else if message["method"].is_null() {
                break message["result"]["request"].take();
            }
        });
    }
    assert_eq!((summaries[1], &requests[1]), (0, &requests[0]));
}

#[test]
#[ignore = "needs a Redis server"]
fn stopping_the_server_fails_no_request() {
    let redis = Redis::start();
    let (mut replicas, mut redis) = (redis.replicas(3), Some(redis));
    let (mut framework, mut conversation) = (Framework::new("anthropic", 9002), Conversation::default());
    for turn in 0..TURNS {
        redis.take_if(|_| turn == TURNS / 2);
        framework.turn(&mut replicas[turn % 3], &mut conversation).unwrap();
    }
    assert!(framework.result["warnings"][0].as_str().unwrap().contains("goes on alone"));
}

#[test]
#[ignore = "needs a Redis server"]
fn deleting_a_session_deletes_what_it_shared() {
    let redis = Redis::start();
    let mut replicas = redis.replicas(1);
    play("openai-chat", &mut replicas);
    assert!(redis.keys() > 0);
    let id = replicas[0].call("session.list", json!({}))["sessions"][0]["sessionId"].take();
    replicas[0].call("session.delete", json!({"sessionId": id}));
    assert_eq!(redis.keys(), 0);
}

#[test]
#[ignore = "needs a Redis server"]
fn tls_works_with_a_trusted_certificate_and_with_no_other() {
    let folder = Folder::new(&json!({}));
    let [certificate, key] = ["certificate.pem", "key.pem"].map(|name| folder.path(name).to_str().unwrap().to_owned());
    let mut openssl = Command::new("openssl");
    openssl.args("req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1".split(' '));
    openssl.args(["-addext", "basicConstraints=critical,CA:FALSE", "-out", &certificate, "-keyout", &key]);
    assert!(openssl.output().unwrap().status.success());
    let options = ["--port", "0", "--tls-auth-clients", "no", "--requirepass", "sesame"];
    let redis = Redis::start_with(
        "--tls-port",
        &[&options[..], &["--tls-cert-file", &certificate, "--tls-key-file", &key]].concat(),
    );
    let url = format!("rediss://:sesame@127.0.0.1:{}", redis.port);

    let trusting = folder_sharing_at(&url);
    let mut command = trusting.command();
    play(
        "openai-chat",
        &mut [Server::from_command(&trusting, command.arg("serve").env("SSL_CERT_FILE", &certificate))],
    );

    let (mut framework, mut conversation) = (Framework::new("openai-chat", 9003), Conversation::default());
    let mut wary = start(&folder_sharing_at(&url));
    while framework.result["sessionId"].is_null() {
        framework.turn(&mut wary, &mut conversation).unwrap();
    }
    let warning = framework.result["warnings"][0].as_str().unwrap();
    assert!(warning.contains("certificate") && !warning.contains("sesame"), "{warning}");
}
