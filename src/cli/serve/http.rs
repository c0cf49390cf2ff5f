//! As much of HTTP as a scraper needs, with a bound on what any client can cost.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

const WORKERS: usize = 8;
const REQUEST_BYTES: usize = 16 << 10;
/// For a client to send its request, and again to take the answer.
const PATIENCE: Duration = Duration::from_secs(5);

/// Answers `GET /metrics` with `page()`, for ever.
pub fn serve(listener: &TcpListener, page: impl Fn() -> String + Sync) {
    std::thread::scope(|scope| {
        for _ in 0..WORKERS {
            scope.spawn(|| {
                loop {
                    match listener.accept() {
                        // An error here is the client's loss alone.
                        Ok((stream, _)) => drop(answer(stream, &page)),
                        Err(_) => std::thread::sleep(Duration::from_millis(100)),
                    }
                }
            });
        }
    });
}

fn answer(mut stream: TcpStream, page: &impl Fn() -> String) -> io::Result<()> {
    let request = read_request(&mut stream)?;
    let request = request.as_ref().map(|(method, path)| (method.as_str(), path.as_str()));
    let (status, body) = match request {
        Some(("GET" | "HEAD", "/metrics")) => ("200 OK", page()),
        Some(("GET" | "HEAD", _)) => ("404 Not Found", "The metrics are at /metrics\n".into()),
        Some(_) => ("405 Method Not Allowed", String::new()),
        None => ("400 Bad Request", String::new()),
    };
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         X-Content-Type-Options: nosniff\r\nAllow: GET, HEAD\r\nContent-Length: {}\r\n\
         Connection: close\r\n\r\n{}",
        body.len(),
        if matches!(request, Some(("HEAD", _))) { "" } else { &body },
    );
    let (mut rest, started) = (response.as_bytes(), Instant::now());
    while !rest.is_empty() {
        stream.set_write_timeout(Some(time_left(started)?))?;
        rest = &rest[stream.write(rest)?..];
    }
    Ok(())
}

/// The method and the path, or nothing if the request is malformed or too long.
fn read_request(stream: &mut TcpStream) -> io::Result<Option<(String, String)>> {
    let (mut buffer, mut len, started) = (vec![0; REQUEST_BYTES], 0, Instant::now());
    loop {
        stream.set_read_timeout(Some(time_left(started)?))?;
        let read = stream.read(&mut buffer[len..])?;
        len += read;
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&buffer[..len]) {
            Ok(httparse::Status::Complete(_)) => {
                let path = request.path.and_then(|path| path.split('?').next());
                return Ok(request.method.map(String::from).zip(path.map(String::from)));
            }
            Ok(httparse::Status::Partial) if read > 0 && len < REQUEST_BYTES => {}
            _ => return Ok(None),
        }
    }
}

fn time_left(started: Instant) -> io::Result<Duration> {
    PATIENCE.checked_sub(started.elapsed()).ok_or(io::ErrorKind::TimedOut.into())
}
