#include "server/http/http_server.h"

#include <httplib.h>

#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "lib/base/status.h"

namespace optatlas {
namespace {

constexpr char kPlainText[] = "text/plain; charset=utf-8";

void Refuse(httplib::Response& response, int status, absl::string_view why) {
  response.status = status;
  response.set_content(absl::StrCat(why, "\n"), kPlainText);
}

class RunningServer final : public HttpServer {
 public:
  explicit RunningServer(Core& core) : core_(core), tokens_(core.options().token) {}

  ~RunningServer() override {
    if (!thread_.joinable()) return;
    while (!server_->is_running()) std::this_thread::yield();  // Before that, stop() does nothing.
    server_->stop();
    thread_.join();
  }

  absl::Status Listen(const Listener& listener) {
    server_ = listener.tls() ? std::make_unique<httplib::SSLServer>(listener.certificate.c_str(),
                                                                    listener.key.c_str())
                             : std::make_unique<httplib::Server>();
    // The library's default lets a second server share the port.
    server_->set_socket_options([](int socket) {
      const int yes = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    });
    server_->set_payload_max_length(0);
    server_->Get("/healthz", [this](const auto&, auto& response) { Health(response); });
    server_->Get("/metrics",
                 [this](const auto& request, auto& response) { Scrape(request, response); });

    const Address& address = listener.address;
    port_ = address.port;
    if (port_ == 0) {
      port_ = server_->bind_to_any_port(address.host);
    } else if (!server_->bind_to_port(address.host, port_)) {
      port_ = -1;
    }
    if (port_ < 0) {
      return absl::UnavailableError(
          absl::StrCat("cannot listen on ", address.ToString(),
                       "; if another server has the port, stop it or give --http another"));
    }
    thread_ = std::thread([this] { server_->listen_after_bind(); });
    return absl::OkStatus();
  }

  int port() const override { return port_; }

 private:
  void Health(httplib::Response& response) {
    // This needs no token, so the cause stays in the log.
    if (!core_.recorder().health().ok()) return Refuse(response, 503, "the server cannot write");
    response.set_content("ok\n", kPlainText);
  }

  void Scrape(const httplib::Request& request, httplib::Response& response) {
    if (tokens_.ForHeader(request.get_header_value("Authorization")) == Access::kNone) {
      core_.metrics().Count(Metrics::Rejection::kToken);
      response.set_header("WWW-Authenticate", "Bearer");
      return Refuse(response, 401, "the token is wrong or missing");
    }
    const absl::StatusOr<std::string> text = core_.metrics().Scrape(core_.store(), absl::Now());
    if (!text.ok()) return Refuse(response, 503, text.status().message());
    response.set_content(*text, "text/plain; version=0.0.4; charset=utf-8");
  }

  Core& core_;
  Tokens tokens_;
  std::unique_ptr<httplib::Server> server_;
  int port_ = 0;
  std::thread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(Core& core,
                                                              const Listener& listener) {
  auto server = std::make_unique<RunningServer>(core);
  RETURN_IF_ERROR(server->Listen(listener));
  return server;
}

}  // namespace optatlas
