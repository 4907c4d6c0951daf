// Inside the runner a refusal is an exception. None crosses the C interface.
#pragma once
#include <stdexcept>
#include <string>

#include "../lab_runner.h"

namespace lab {

struct Refusal : std::runtime_error {
    Refusal(lab_status status, const std::string &reason) : std::runtime_error(reason), status(status) {}
    lab_status status;
};

inline thread_local std::string last_reason;

template <class Work> lab_status guarded(Work work) {
    try {
        work();
        return LAB_OK;
    } catch (const Refusal &refusal) {
        last_reason = refusal.what();
        return refusal.status;
    } catch (const std::exception &error) {
        last_reason = error.what();
        return LAB_FAILED;
    }
}

}  // namespace lab
