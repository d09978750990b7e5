// Fetches each URL on its own fiber, all at once on a single worker, and prints what came.
#include <chrono>
#include <hearth/adapters/curl.hpp>
#include <hearth/hearth.hpp>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

namespace {

std::size_t append(char* data, std::size_t /*one*/, std::size_t size, void* body) noexcept {
  constexpr std::size_t limit = std::size_t{16} << 20U;
  auto& text = *static_cast<std::string*>(body);
  if (text.size() + size > limit) return 0;
  text.append(data, size);
  return size;
}

hearth::Result<std::string> fetch(const std::string& url) {
  std::string body;
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy{curl_easy_init(),
                                                                 curl_easy_cleanup};
  curl_easy_setopt(easy.get(), CURLOPT_URL, url.c_str());
  curl_easy_setopt(easy.get(), CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(easy.get(), CURLOPT_WRITEFUNCTION, &append);
  curl_easy_setopt(easy.get(), CURLOPT_WRITEDATA, &body);

  const hearth::Deadline limit{std::chrono::seconds{30}};
  hearth::CurlSession session;
  return session.perform(easy.get()).transform([&] { return std::move(body); });
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> urls{argv + 1, argv + argc};
  if (urls.empty() || urls.front().starts_with('-')) {
    std::cerr << "usage: curl_recipe URL...\n";
    return 2;
  }
  curl_global_init(CURL_GLOBAL_DEFAULT);
  hearth::Runtime runtime{hearth::Options{.workers = 1}};
  std::vector<hearth::Task<hearth::Result<std::string>>> transfers;
  transfers.reserve(urls.size());
  for (const std::string& url : urls)
    transfers.push_back(runtime.spawn([&url] { return fetch(url); }));

  int status = 0;
  for (std::size_t i = 0; i < urls.size(); ++i) {
    const hearth::Result<std::string> body = transfers[i].join();
    if (body) {
      std::cout << *body;
    } else {
      std::cerr << urls[i] << ": " << body.error().message() << '\n';
      status = 1;
    }
  }
  return status;
} catch (const std::exception& error) {
  std::cerr << "curl_recipe: " << error.what() << '\n';
  return 1;
}
