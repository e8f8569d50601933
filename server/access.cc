#include "server/access.h"

#include <arpa/inet.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/crypto.h"
#include "lib/base/status.h"

namespace optatlas {
namespace {

constexpr long kCertificateSeconds = 10L * 365 * 24 * 3600;

Path KeyPath() { return HomeFolder() / "key.pem"; }

template <typename T, typename Free>
std::unique_ptr<T, Free> Own(T* object, Free free) {
  return {object, free};
}

template <typename Write>
std::string Pem(Write write) {
  const auto memory = Own(BIO_new(BIO_s_mem()), BIO_free);
  write(memory.get());
  char* text = nullptr;
  const long size = BIO_get_mem_data(memory.get(), &text);
  return {text, static_cast<size_t>(size)};
}

absl::StatusOr<std::string> AlternativeNames(const std::vector<std::string>& hosts) {
  std::string names = "DNS:localhost,IP:127.0.0.1,IP:::1,DNS:" + HostName();
  for (const std::string& host : hosts) {
    const auto allowed = [](char c) {
      return absl::ascii_isalnum(c) || absl::StrContains("-._:*", c);
    };
    if (host.empty() || !std::all_of(host.begin(), host.end(), allowed)) {
      return absl::InvalidArgumentError(
          absl::StrCat("\"", host, "\" is not a host name or address"));
    }
    in_addr ignored{};
    const bool ip = absl::StrContains(host, ':') || inet_pton(AF_INET, host.c_str(), &ignored) == 1;
    absl::StrAppend(&names, ip ? ",IP:" : ",DNS:", host);
  }
  return names;
}

}  // namespace

Access Tokens::ForToken(absl::string_view token) const {
  if (SameSecret(token, write_)) return Access::kWrite;
  return SameSecret(token, read_) ? Access::kRead : Access::kNone;
}

Access Tokens::ForHeader(absl::string_view authorization) const {
  constexpr absl::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(authorization, kScheme)) return Access::kNone;
  return ForToken(absl::StripAsciiWhitespace(authorization.substr(kScheme.size())));
}

absl::StatusOr<Listener> Listener::For(const std::string& address, const ServerOptions& options) {
  Listener listener{.certificate = options.certificate, .key = options.key};
  ASSIGN_OR_RETURN(listener.address, Address::Parse(address));
  if (listener.certificate.empty() != listener.key.empty()) {
    return absl::InvalidArgumentError("give both --certificate and --key, or neither");
  }
  if (!listener.tls() && !listener.address.IsLoopback()) {
    if (std::error_code ignored; !exists(KeyPath(), ignored)) {
      return absl::FailedPreconditionError(
          absl::StrCat(address,
                       " can be reached from other machines, so it needs TLS; run `optatlas-server "
                       "certificate HOST` first, or give --certificate and --key"));
    }
    listener.certificate = CertificatePath();
    listener.key = KeyPath();
  }
  return listener;
}

absl::Status CreateCertificate(const std::vector<std::string>& hosts) {
  if (std::error_code ignored; exists(KeyPath(), ignored)) {
    return absl::AlreadyExistsError(absl::StrCat(
        KeyPath().string(), " exists, and clients trust its certificate; remove it to start over"));
  }
  ASSIGN_OR_RETURN(const std::string names, AlternativeNames(hosts));
  const auto key = Own(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), EVP_PKEY_free);
  const auto certificate = Own(X509_new(), X509_free);
  const auto alternatives =
      Own(X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name, names.c_str()),
          X509_EXTENSION_free);
  X509* const x509 = certificate.get();
  // A name of its own keeps it apart from other servers' certificates in a trust store.
  const std::string subject = "optatlas " + RandomId();
  const bool made =
      key && certificate && alternatives && X509_set_version(x509, X509_VERSION_3) == 1 &&
      ASN1_INTEGER_set(X509_get_serialNumber(x509), 1) == 1 &&
      X509_gmtime_adj(X509_getm_notBefore(x509), -3600) != nullptr &&
      X509_gmtime_adj(X509_getm_notAfter(x509), kCertificateSeconds) != nullptr &&
      X509_NAME_add_entry_by_txt(X509_get_subject_name(x509), "CN", MBSTRING_ASC,
                                 reinterpret_cast<const unsigned char*>(subject.c_str()), -1, -1,
                                 0) == 1 &&
      X509_set_issuer_name(x509, X509_get_subject_name(x509)) == 1 &&
      X509_set_pubkey(x509, key.get()) == 1 && X509_add_ext(x509, alternatives.get(), -1) == 1 &&
      X509_sign(x509, key.get(), EVP_sha256()) > 0;
  if (!made) return absl::InvalidArgumentError("OpenSSL cannot make a certificate for " + names);

  RETURN_IF_ERROR(MakeFolder(HomeFolder()));
  RETURN_IF_ERROR(
      WriteFile(CertificatePath(), Pem([&](BIO* out) { PEM_write_bio_X509(out, x509); })));
  return WriteFile(KeyPath(), Pem([&](BIO* out) {
                     PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr,
                                              nullptr);
                   }));
}

}  // namespace optatlas
