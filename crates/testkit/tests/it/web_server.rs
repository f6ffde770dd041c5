use std::io::ErrorKind;
use std::net::TcpStream;
use std::process::Command;

use windlass_testkit::{WebResponse, WebServer};

/// Until it runs its program, a new process holds a copy of every socket.
#[test]
fn a_server_goes_and_comes_back_at_once_while_processes_are_started() {
    let server = WebServer::start(|_| WebResponse::status(404)).unwrap();
    let address = server.url().replace("http://", "");
    let starter = std::thread::spawn(|| (0..500).all(|_| Command::new("true").status().unwrap().success()));

    while !starter.is_finished() {
        server.set_reachable(false).unwrap();
        assert_eq!(TcpStream::connect(&address).unwrap_err().kind(), ErrorKind::ConnectionRefused);

        server.set_reachable(true).unwrap();
        TcpStream::connect(&address).unwrap();
    }

    assert!(starter.join().unwrap());
}
