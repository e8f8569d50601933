#include "server/http/http_server.h"

#include <httplib.h>

#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/timestamp.h"
#include "lib/base/json.h"
#include "lib/base/status.h"
#include "lib/report/report_html.h"
#include "server/http/own_hosts.h"
#include "server/http/pages.h"

namespace optatlas {
namespace {

constexpr char kPlainText[] = "text/plain; charset=utf-8";
constexpr char kHtml[] = "text/html; charset=utf-8";
constexpr char kJson[] = "application/json";
// A connection holds one for as long as it is open.
constexpr int kThreads = 16;
constexpr absl::Duration kListedFor = absl::Hours(24 * 30);

void Refuse(httplib::Response& response, int status, absl::string_view why) {
  response.status = status;
  response.set_content(absl::StrCat(why, "\n"), kPlainText);
}

// The library would compress a plain body with Brotli at its slowest, which takes a large part of a
// second for a page.
void SendUncompressed(httplib::Response& response, std::string body, const char* type) {
  const size_t size = body.size();
  response.set_content_provider(
      size, type, [body = std::move(body)](size_t offset, size_t length, httplib::DataSink& sink) {
        const absl::string_view part = absl::ClippedSubstr(body, offset, length);
        return !part.empty() && sink.write(part.data(), part.size());
      });
}

// Asked before a body is read, so that a stranger cannot make the server hold one, or multiply a
// page by asking for many ranges of it.
bool IsPlainRead(const httplib::Request& request, httplib::Response& response) {
  if (!request.ranges.empty()) {
    response.status = 416;
    return false;
  }
  if (request.method == "GET" || request.method == "HEAD") return true;
  response.set_header("Allow", "GET, HEAD");
  Refuse(response, 405, "everything here is read-only");
  return false;
}

int HttpCode(const absl::Status& status) {
  if (absl::IsInvalidArgument(status)) return 400;
  return absl::IsNotFound(status) ? 404 : 503;
}

absl::StatusOr<v1::Page> ListPage(Core& core, const httplib::Request& request) {
  return pages::List(core, request.get_param_value("group"),
                     request.has_param("all") ? absl::InfiniteDuration() : kListedFor);
}

absl::StatusOr<v1::Page> RunPage(Core& core, const httplib::Request& request) {
  return pages::Run(core, request.get_param_value("name"));
}

absl::StatusOr<v1::Page> CurvePage(Core& core, const httplib::Request& request) {
  int64_t first = 0, last = 0;
  if (!absl::SimpleAtoi(request.get_param_value("from"), &first) ||
      !absl::SimpleAtoi(request.get_param_value("to"), &last) || first > last) {
    return absl::InvalidArgumentError("from and to must be steps, in that order");
  }
  return pages::Curve(core, request.get_param_value("name"), first, last);
}

std::string OwnUrl(const Listener& listener, int port) {
  const std::string& host = listener.address.host;
  const Address address{host == "0.0.0.0" || host == "::" ? HostName() : host, port};
  return (listener.tls() ? "https://" : "http://") + address.ToString();
}

class RunningServer final : public HttpServer {
 public:
  RunningServer(Core& core, const Listener& listener)
      : core_(core),
        tokens_(core.options().token),
        hosts_(listener, core.options()),
        exported_(core.options().exported) {}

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
    if (!server_->is_valid()) {
      return absl::InvalidArgumentError(absl::StrCat("cannot use ", listener.certificate.string(),
                                                     " and ", listener.key.string(),
                                                     " as a PEM certificate and its key"));
    }
    server_->new_task_queue = [] { return new httplib::ThreadPool(kThreads); };
    server_->set_keep_alive_max_count(1);
    server_->set_payload_max_length(0);
    server_->set_default_headers({{"Cache-Control", "no-store"},
                                  {"Content-Security-Policy", "frame-ancestors 'none'"},
                                  {"Referrer-Policy", "no-referrer"},
                                  {"X-Content-Type-Options", "nosniff"}});
    server_->set_pre_routing_handler([](const auto& request, auto& response) {
      using Handling = httplib::Server::HandlerResponse;
      return IsPlainRead(request, response) ? Handling::Unhandled : Handling::Handled;
    });
    for (const auto& [path, make] :
         {std::pair("/", &ListPage), {"/run", &RunPage}, {"/curve", &CurvePage}}) {
      server_->Get(path, [this, make = make](const auto& request, auto& response) {
        ShowPage(make, request, response);
      });
    }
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
    if (exported_.pages_url.empty()) exported_.pages_url = OwnUrl(listener, port_);
    thread_ = std::thread([this] { server_->listen_after_bind(); });
    return absl::OkStatus();
  }

  int port() const override { return port_; }
  const std::string& pages_url() const override { return exported_.pages_url; }

 private:
  void Health(httplib::Response& response) {
    // This needs no token, so the cause stays in the log.
    if (!core_.recorder().health().ok()) return Refuse(response, 503, "the server cannot write");
    response.set_content("ok\n", kPlainText);
  }

  bool HasToken(const httplib::Request& request, httplib::Response& response) const {
    if (tokens_.ForHeader(request.get_header_value("Authorization")) != Access::kNone) return true;
    response.set_header("WWW-Authenticate", "Bearer");
    return false;
  }

  void RefuseToken(httplib::Response& response) {
    core_.metrics().Count(Metrics::Rejection::kToken);
    Refuse(response, 401, "the token is wrong or missing");
  }

  // A browser cannot send the token with a link, so it gets an empty page whose script asks again.
  // The script keeps the token in the origin's storage: a cookie would also go to every other port
  // of this host, and on a cluster those are other people's.
  void ShowPage(decltype(&RunPage) make, const httplib::Request& request,
                httplib::Response& response) {
    if (!hosts_.Include(request.get_header_value("Host"))) {
      return Refuse(response, 403,
                    "that is not this server's name; if it is, give it to --allow-host");
    }
    const std::string accepted = request.get_header_value("Accept");
    if (!HasToken(request, response)) {
      if (!absl::StrContains(accepted, "text/html")) return RefuseToken(response);
      response.status = 401;
      return SendUncompressed(response, PageHtml({}), kHtml);
    }
    absl::StatusOr<v1::Page> page = make(core_, request);
    if (!page.ok()) return Refuse(response, HttpCode(page.status()), page.status().message());
    *page->mutable_now() = ToTimestamp(absl::Now());
    if (absl::StrContains(accepted, kJson)) {
      SendUncompressed(response, ToJson(*page, JsonLayout::kOneLine), kJson);
    } else {
      SendUncompressed(response, PageHtml(*page), kHtml);
    }
  }

  // Under any name, because Prometheus often knows only an address.
  void Scrape(const httplib::Request& request, httplib::Response& response) {
    if (!HasToken(request, response)) return RefuseToken(response);
    const absl::StatusOr<std::string> text =
        core_.metrics().Scrape(core_.store(), absl::Now(), exported_);
    if (!text.ok()) return Refuse(response, 503, text.status().message());
    response.set_content(*text, "text/plain; version=0.0.4; charset=utf-8");
  }

  Core& core_;
  Tokens tokens_;
  OwnHosts hosts_;
  ExportOptions exported_;
  std::unique_ptr<httplib::Server> server_;
  int port_ = 0;
  std::thread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(Core& core,
                                                              const Listener& listener) {
  auto server = std::make_unique<RunningServer>(core, listener);
  RETURN_IF_ERROR(server->Listen(listener));
  return server;
}

}  // namespace optatlas
