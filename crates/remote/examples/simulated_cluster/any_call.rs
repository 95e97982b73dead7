//! A gRPC server that answers every method with one function, on messages as plain bytes.

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, TryStreamExt};
use prost::bytes::{Buf, BufMut};
use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};
use tonic::body::Body;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::codegen::{Service, http};
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status, Streaming};

pub type Replies = BoxStream<'static, Result<Vec<u8>, Status>>;
type Answer = BoxFuture<'static, Result<Replies, Status>>;

/// Takes the method's path and all of the call's messages.
#[derive(Clone)]
struct AnyCall(Arc<dyn Fn(String, Vec<Vec<u8>>) -> Answer + Send + Sync>);

struct OneCall(AnyCall, String);

#[derive(Clone, Copy)]
pub struct Bytes;

/// Within a runtime. Returns the port, which is on loopback.
pub fn serve(
    answer: impl Fn(String, Vec<Vec<u8>>) -> Answer + Send + Sync + 'static,
) -> std::io::Result<u16> {
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into())?.with_nodelay(Some(true));
    let port = incoming.local_addr()?.port();
    let server = tonic::transport::Server::builder().max_concurrent_streams(100);
    tokio::spawn(server.serve_with_incoming(AnyCall(Arc::new(answer)), incoming));
    Ok(port)
}

impl Service<http::Request<Body>> for AnyCall {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let call = OneCall(self.clone(), request.uri().path().to_owned());
        async move { Ok(tonic::server::Grpc::new(Bytes).streaming(call, request).await) }.boxed()
    }
}

impl tonic::server::StreamingService<Vec<u8>> for OneCall {
    type Response = Vec<u8>;
    type ResponseStream = Replies;
    type Future = BoxFuture<'static, Result<Response<Replies>, Status>>;

    fn call(&mut self, request: Request<Streaming<Vec<u8>>>) -> Self::Future {
        let (AnyCall(answer), path) = (self.0.clone(), self.1.clone());
        async move { answer(path, request.into_inner().try_collect().await?).await.map(Response::new) }.boxed()
    }
}

impl Codec for Bytes {
    type Encode = Vec<u8>;
    type Decode = Vec<u8>;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Bytes {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, message: Vec<u8>, to: &mut EncodeBuf<'_>) -> Result<(), Status> {
        to.put_slice(&message);
        Ok(())
    }
}

impl Decoder for Bytes {
    type Item = Vec<u8>;
    type Error = Status;

    fn decode(&mut self, from: &mut DecodeBuf<'_>) -> Result<Option<Vec<u8>>, Status> {
        Ok(Some(from.copy_to_bytes(from.remaining()).into()))
    }
}
