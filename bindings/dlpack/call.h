// One call: it takes the arguments, makes the results, and lends the kernels what they need.
//
// The first array decides the device. GPU work goes to its library's current stream, and other
// libraries are asked, through DLPack, to order their work before that. DLPack can't order their
// later work after ours, so if one takes part, or there is no current stream, the call waits.
#pragma once

#include <nanobind/stl/pair.h>

#include <chrono>
#include <numeric>
#include <vector>

#include "gemcut/detail/streams.h"
#include "gemcut/detail/threads.h"
#include "results.h"
#include "threads.h"

namespace gemcut::dlpack {

using namespace nb::literals;

/// Whether an argument's values reach the result, which would then lack its gradient.
enum class Use : std::uint8_t { compared, copied };

/// If set, it is told each call's name and nanoseconds. Python keeps it alive.
inline nb::handle observer;

class Call : Allocator {
 public:
  explicit Call(std::string_view op, bool is_observed = true) : op_(op) {
    if (is_observed && observer.is_valid()) start_ = Clock::now();
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  Array take(nb::handle object, std::string_view name, Use use = Use::compared) {
    Array array{
        .op = op_, .name = name, .library = Library::of(object), .object = nb::borrow(object)};
    if (array.library == nullptr) {
      const nb::handle beside = lead_ != nullptr ? first_ : nb::none();
      array.object =
          nb::module_::import_("gemcut._arrays.libraries").attr("as_array")(object, beside);
      array.library = Library::of(array.object);
    }
    if (array.library == nullptr) {
      array.refuse(PyExc_TypeError,
                   std::string("must be an array or a list, not ") + nb::inst_name(object).c_str());
    }
    const Library& library = *array.library;
    if (!library.is_negated.is_none() && nb::cast<bool>(library.is_negated(array.object))) {
      array.refuse(PyExc_ValueError, "is lazily negated or conjugated; resolve it first");
    }
    if (use == Use::copied && !library.needs_gradient.is_none() &&
        nb::cast<bool>(library.needs_gradient(array.object))) {
      array.refuse(PyExc_ValueError, "requires a gradient, which the result would lack; detach it");
    }
    read(array);
    double elements = 1;
    for (int dim = 0; dim < array.rank(); ++dim) elements *= static_cast<double>(array.sizes[dim]);
    is_small_ &= elements <= kSmall;
    return array;
  }

  /// A PyTorch tensor that the caller has vetted, after one has been taken. This asks Python
  /// nothing.
  [[nodiscard]] View view_of(nb::handle tensor) {
    Array array{.op = op_,
                .name = "a tensor",
                .library = Library::of(tensor),
                .object = nb::borrow(tensor)};
    if (array.library != lead_ || lead_->exchange == nullptr)
      array.refuse(PyExc_TypeError, "must be PyTorch's");
    read_by_exchange(array);
    is_small_ = false;
    return array.view();
  }

  /// A row-major result of the library and dtype of `like`.
  Result values(const Array& like, const Dims& sizes) { return make(like, sizes, false); }
  Result indices(const Array& like, const Dims& sizes) { return make(like, sizes, true); }

  /// A dense result, with the sizes of `like` and its dimensions in the same order in memory.
  Result laid_out_as(const Array& like, bool are_indices) {
    std::array<int, kMaxRank> all{};
    const std::span order = std::span(all).first(like.rank());
    std::iota(order.begin(), order.end(), 0);
    const auto has_order = [&](int dim) { return like.sizes[dim] > 1 && like.strides[dim] != 0; };
    bool is_row_major = true;
    for (int first = 0; first < like.rank(); ++first) {
      for (int second = first + 1; second < like.rank(); ++second) {
        if (has_order(order[first]) && has_order(order[second]) &&
            std::abs(like.strides[order[first]]) < std::abs(like.strides[order[second]])) {
          std::swap(order[first], order[second]);
          is_row_major = false;
        }
      }
    }
    if (is_row_major) return make(like, like.sizes, are_indices);

    Dims sizes = like.sizes;
    for (int place = 0; place < like.rank(); ++place) sizes[place] = like.sizes[order[place]];
    Result result = make(like, sizes, are_indices);
    const Dims strides = result.strides;
    result.sizes = like.sizes;
    result.places = sizes;
    for (int place = 0; place < like.rank(); ++place) {
      result.strides[order[place]] = strides[place];
      (*result.places)[order[place]] = place;
    }
    return result;
  }

  /// Numbers or an array, as an array of the library and on the device of `like`.
  Array converted(nb::handle values, std::string_view name, nb::handle dtype, const Array& like) {
    return take(like.library->description.attr("convert")(values, dtype, like.object), name);
  }

  /// For a call whose work isn't bounded by its arguments.
  void expect_elements(std::int64_t count) { is_small_ &= count <= kSmall; }

  /// Calls `work(context)`, without the GIL unless it takes only microseconds.
  template <class Work>
  void run(const Work& work) {
    run_unobserved(work);
    if (!observer.is_valid() || start_ == Clock::time_point()) return;
    if (detail::can_wait_for(device_, stream_)) {
      const nb::gil_scoped_release unlocked;
      detail::wait_for(device_, stream_);
    }
    if (observer.is_valid())
      observer(std::string(op_).c_str(), (Clock::now() - start_) / std::chrono::nanoseconds(1));
  }

  /// For a call with no array among its arguments.
  Array on_host_with_numpy() {
    lead_ = &Library::numpy();
    return {.op = op_, .library = lead_, .place = kHost};
  }

 private:
  using Clock = std::chrono::steady_clock;

  template <class Work>
  void run_unobserved(const Work& work) {
    Context context{.stream = stream_, .threads = 1};
    if (device_.kind == Device::Kind::cuda) {
      context.allocator = this;
    } else if (is_small_) {
      return work(context);
    } else if (lead_->lends_threads()) {
      context.executor = detail::is_forked() ? &detail::thread_pool() : lead_;
      context.threads = is_forked_child ? 1 : nb::cast<int>(lead_->thread_count());
    } else {
      context.executor = &detail::thread_pool();
      context.threads = thread_count;
    }
    const nb::gil_scoped_release unlocked;
    try {
      work(context);
    } catch (...) {
      if (must_wait_) detail::wait_for(device_, stream_);  // Or queued work would use freed memory.
      throw;
    }
    if (must_wait_) detail::wait_for(device_, stream_);
  }

  /// Giving up the GIL costs up to 5 ms if another thread wants it.
  static constexpr std::int64_t kSmall = 1024;
  static constexpr nb::dlpack::device kHost{.device_type = nb::device::cpu::value};

  void read(Array& array) {
    const Library& library = *array.library;
    try {
      if (library.exchange != nullptr && read_by_exchange(array)) return;
      if (library.host_empty.is_none() || !nb::try_cast(array.object, array.memory, false)) {
        array.memory = nb::cast<Memory>(capsule_of(array), false);
      }
    } catch (const nb::python_error& error) {
      if (error.matches(PyExc_ValueError) || !error.matches(PyExc_Exception)) throw;
      const std::string cause = text_of(error.value());
      array.refuse_dtype("and DLPack can't share it: " + cause.substr(0, cause.find('\n')));
    }
    const Memory& memory = array.memory;
    fill(array, {.data = const_cast<void*>(memory.data()),
                 .device = {.device_type = memory.device_type(), .device_id = memory.device_id()},
                 .ndim = static_cast<std::int32_t>(memory.ndim()),
                 .dtype = memory.dtype(),
                 .shape = const_cast<std::int64_t*>(memory.shape_ptr()),
                 .strides = const_cast<std::int64_t*>(memory.stride_ptr())});
  }

  /// Declines another library's array on a GPU, since it would not be ordered before our stream.
  bool read_by_exchange(Array& array) {
    Tensor tensor;
    if (array.library->exchange->describe(array.object.ptr(), &tensor) != 0)
      throw nb::python_error();
    fill(array, tensor);
    return array.library == lead_ || device_.kind == Device::Kind::cpu;
  }

  nb::object capsule_of(const Array& array) {
    const auto [type, id] =
        nb::cast<std::pair<std::int32_t, std::int32_t>>(array.object.attr("__dlpack_device__")());
    join(array, {.device_type = type, .device_id = id});
    nb::object stream = nb::none();
    if (device_.kind == Device::Kind::cuda) {
      // DLPack's number for the default stream is 1.
      stream = nb::int_(std::max<std::uintptr_t>(reinterpret_cast<std::uintptr_t>(stream_), 1));
    }
    const nb::object share = array.object.attr("__dlpack__");
    try {
      return share("stream"_a = stream, "max_version"_a = nb::make_tuple(1, 0));
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_TypeError)) throw;
    }
    return share("stream"_a = stream);  // From before DLPack 1.0.
  }

  void fill(Array& array, const Tensor& tensor) {
    if (tensor.ndim > kMaxRank) array.refuse(PyExc_ValueError, "has more than 16 dimensions");
    const auto rank = static_cast<std::size_t>(tensor.ndim);
    join(array, tensor.device);
    array.data = static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
    array.type = tensor.dtype;
    array.place = tensor.device;
    array.sizes = Dims(std::span<const std::int64_t>(tensor.shape, rank));
    array.strides = Dims(std::span<const std::int64_t>(tensor.strides, rank));
    // CuPy divides negative strides in bytes as if they were unsigned.
    const int width = std::max(tensor.dtype.bits / 8, 1);
    for (int dim = 0; dim < tensor.ndim && device_.kind == Device::Kind::cuda; ++dim) {
      array.strides[dim] =
          static_cast<std::int64_t>(static_cast<std::uint64_t>(array.strides[dim]) * width) / width;
    }
  }

  void join(const Array& array, nb::dlpack::device place) {
    const Device device = array.device_at(place);
    if (lead_ == nullptr) {
      lead_ = array.library;
      first_ = array.object;
      device_ = device;
      if (device.kind == Device::Kind::cuda) find_stream();
    } else if (device != device_) {
      array.refuse(PyExc_ValueError, "is on " + name_of(device) + " and the first array on " +
                                         name_of(device_) + "; they must be on one device");
    }
    must_wait_ |= array.library != lead_ && device.kind == Device::Kind::cuda;
  }

  void find_stream() {
    if (lead_->exchange != nullptr) {
      if (lead_->exchange->current_stream(nb::device::cuda::value, device_.index, &stream_) != 0) {
        throw nb::python_error();
      }
      return;
    }
    const nb::object stream = lead_->description.attr("stream")(device_.index);
    must_wait_ = stream.is_none();
    if (!must_wait_) stream_ = PyLong_AsVoidPtr(stream.ptr());
  }

  Result make(const Array& like, const Dims& sizes, bool are_indices) {
    const Library& library = *like.library;
    const auto dtype = [&] {
      return are_indices ? library.int64 : nb::getattr(like.object, "dtype", nb::none());
    };
    Result result{{.op = op_, .name = "the result", .library = like.library}};
    if (device_.kind == Device::Kind::cuda) {
      result.object = library.description.attr("gpu_empty")(tuple_of(sizes), dtype(), like.object);
      result.needs_finish = must_wait_;
      read(result);
    }
    result.type = are_indices ? kIndexType : like.type;
    result.place = like.place;
    if (like.place.device_type == nb::device::cuda_host::value) result.place = kHost;
    result.sizes = sizes;
    result.strides = View::row_major_strides(sizes);
    if (!library.host_empty.is_none()) {
      result.object = library.host_empty(tuple_of(sizes), dtype());
      result.data = start_of_buffer(result.object);
    } else if (device_.kind == Device::Kind::cpu) {
      result.block = std::make_unique<HostBlock>(result);
      result.data = result.block->data();
    }
    return result;
  }

  // Scratch on a GPU comes from the library's pool, which may have claimed most of the memory.
  void* allocate(std::size_t bytes) override {
    const nb::gil_scoped_acquire locked;
    Array block{.op = op_, .name = "scratch", .library = lead_};
    block.object = lead_->description.attr("gpu_scratch")(bytes, first_);
    read(block);
    return scratch_.emplace_back(std::move(block)).data;
  }

  void deallocate(void* data, std::size_t /*bytes*/) noexcept override {
    if (must_wait_) return;  // The library's pool knows nothing of our stream.
    const nb::gil_scoped_acquire locked;
    std::erase_if(scratch_, [=](const Array& block) { return block.data == data; });
  }

  std::string_view op_;
  Clock::time_point start_;
  Library* lead_ = nullptr;
  nb::object first_;
  Device device_;
  void* stream_ = nullptr;
  bool must_wait_ = false;
  bool is_small_ = true;
  std::vector<Array> scratch_;
};

}  // namespace gemcut::dlpack
