// What candle itself runs on a GPU: those of its kernels that this workspace reaches, cuBLAS and cuRAND.

#include <cublas_v2.h>
#include <curand.h>

#include <cmath>
#include <cstdint>
#include <map>

#include "simulator.h"

namespace {

// Values of the type that a kernel's name gives, read and written as doubles.
struct Array {
    void* start;
    char kind;
    int bits;

    Array(void* start, const std::string& type) : start(start), kind(type[0]), bits(std::stoi(type.substr(1))) {}

    template <class Use>
    void visit(Use use) const {
        if (kind == 'f') return bits == 32 ? use(static_cast<float*>(start)) : use(static_cast<double*>(start));
        if (kind == 'u') return bits == 8 ? use(static_cast<uint8_t*>(start)) : use(static_cast<uint32_t*>(start));
        use(static_cast<int64_t*>(start));
    }

    double operator[](size_t at) const {
        double value = 0;
        visit([&](auto values) { value = values[at]; });
        return value;
    }

    void set(size_t at, double value) const {
        visit([&](auto values) { values[at] = value; });
    }
};

// A launch of the kernel `operation[_first]_type`.
struct Call {
    void** arguments;
    std::string first, type;

    size_t size(int index) const { return argument<size_t>(arguments, index); }
    Array array(int index, const std::string& of) const { return {argument<void*>(arguments, index), of}; }
    Array array(int index) const { return array(index, type); }
    double scalar(int index) const { return Array(arguments[index], type)[0]; }

    // candle passes a rank, then the sizes followed by each operand's strides, or null if all are contiguous.
    size_t strided(size_t index, int operand, int rank_at = 1) const {
        auto layout = argument<const size_t*>(arguments, rank_at + 1);
        if (!layout) return index;
        size_t rank = size(rank_at), at = 0;
        for (size_t axis = rank; axis-- > 0; index /= layout[axis]) at += index % layout[axis] * layout[(operand + 1) * rank + axis];
        return at;
    }

    template <class Value>
    void fill(const Array& to, Value value) const {
        for (size_t at = 0; at < size(0); at++) to.set(at, value(at));
    }
};

using Operation = std::function<void(const Call&)>;

Operation unary(double (*function)(double)) {
    return [=](const Call& call) {
        Array from = call.array(3, call.first.empty() ? call.type : call.first);
        call.fill(call.array(4), [&](size_t at) { return function(from[call.strided(at, 0)]); });
    };
}

template <class Function>
Operation binary(Function function, const std::string& result = "") {
    return [=](const Call& call) {
        Array left = call.array(3), right = call.array(4), to = call.array(5, result.empty() ? call.type : result);
        call.fill(to, [&](size_t at) { return function(left[call.strided(at, 0)], right[call.strided(at, 1)]); });
    };
}

// The first argument counts the results of a small reduction, and the terms of any other.
template <class Function>
Operation reduction(Function function, bool is_small) {
    return [=](const Call& call) {
        Array from = call.array(4), to = call.array(5);
        size_t terms = call.size(1);
        for (size_t at = 0; at < (is_small ? call.size(0) : call.size(0) / terms); at++) {
            double value = from[call.strided(at * terms, 0, 2)];
            for (size_t term = 1; term < terms; term++) value = function(value, from[call.strided(at * terms + term, 0, 2)]);
            to.set(at, value);
        }
    };
}

void affine(const Call& call) {
    Array from = call.array(3);
    double factor = call.scalar(5), addend = call.scalar(6);
    call.fill(call.array(4), [&](size_t at) { return from[call.strided(at, 0)] * factor + addend; });
}

void where(const Call& call) {
    Array condition = call.array(3, call.first), yes = call.array(4), no = call.array(5);
    call.fill(call.array(6), [&](size_t at) {
        return condition[call.strided(at, 0)] ? yes[call.strided(at, 1)] : no[call.strided(at, 2)];
    });
}

void index_select(const Call& call) {
    Array indices = call.array(3, call.first), from = call.array(4);
    size_t side = call.size(7), count = call.size(8), inner = call.size(9);
    call.fill(call.array(5), [&](size_t at) {
        return from[(at / inner / count * side + size_t(indices[at / inner % count])) * inner + at % inner];
    });
}

void index_add(const Call& call) {
    Array indices = call.array(0, call.first), from = call.array(2), to = call.array(3);
    size_t count = call.size(1), side = call.size(6), inner = call.size(7);
    for (size_t at = 0; at < call.size(4) * count * inner; at++) {
        size_t target = (at / inner / count * side + size_t(indices[at / inner % count])) * inner + at % inner;
        to.set(target, to[target] + from[at]);
    }
}

void copy_rows(const Call& call) {
    Array from = call.array(0), to = call.array(1);
    auto size = [&](int index) { return size_t{argument<uint32_t>(call.arguments, index)}; };
    for (size_t row = 0; row < size(2); row++)
        for (size_t column = 0; column < size(3); column++) to.set(row * size(5) + column, from[row * size(4) + column]);
}

const std::map<std::string, Operation> OPERATIONS = {
    {"cast", unary([](double x) { return x; })},
    {"ucopy", unary([](double x) { return x; })},
    {"usqr", unary([](double x) { return x * x; })},
    {"usqrt", unary([](double x) { return std::sqrt(x); })},
    {"bdiv", binary(std::divides())},
    {"badd", binary(std::plus())},
    {"bsub", binary(std::minus())},
    {"bmul", binary(std::multiplies())},
    {"eq", binary(std::equal_to(), "u8")},
    {"le", binary(std::less_equal(), "u8")},
    {"fast_sum", reduction(std::plus(), false)},
    {"fast_sum_small", reduction(std::plus(), true)},
    {"fast_max", reduction([](double a, double b) { return std::fmax(a, b); }, false)},
    {"affine", affine},
    {"where", where},
    {"is", index_select},
    {"ia", index_add},
    {"copy2d", copy_rows},
};

// Takes a number type off the end of a name, if one is there.
std::string take_type(std::string& name) {
    size_t last = name.rfind('_');
    if (last == std::string::npos || !std::isdigit(name.back())) return "";
    std::string type = name.substr(last + 1);
    name.erase(last);
    return type;
}

}  // namespace

Kernel candle_kernel(const std::string& full_name) {
    std::string name = full_name, type = take_type(name), first = take_type(name);
    auto operation = OPERATIONS.find(name);
    if (operation == OPERATIONS.end()) return {};
    // These are never captured, so their arguments need no copy.
    return [=](void** arguments, size_t) -> Work { return [=] { operation->second({arguments, first, type}); }; };
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
    *handle = reinterpret_cast<cublasHandle_t>(new char);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
    synchronise_gpu();
    delete reinterpret_cast<char*>(handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t, cudaStream_t) { return CUBLAS_STATUS_SUCCESS; }

// Column-major, as in BLAS.
cublasStatus_t cublasDgemmStridedBatched(cublasHandle_t, cublasOperation_t turn_a, cublasOperation_t turn_b, int rows,
                                         int columns, int terms, const double* alpha, const double* a, int a_lead,
                                         long long a_step, const double* b, int b_lead, long long b_step,
                                         const double* beta, double* c, int c_lead, long long c_step, int count) {
    auto entry = [](const double* matrix, int lead, bool is_turned, int row, int column) {
        return is_turned ? matrix[row * lead + column] : matrix[column * lead + row];
    };
    for (; count > 0; count--, a += a_step, b += b_step, c += c_step)
        for (int column = 0; column < columns; column++)
            for (int row = 0; row < rows; row++) {
                double sum = 0, &result = c[column * c_lead + row];
                for (int term = 0; term < terms; term++)
                    sum += entry(a, a_lead, turn_a, row, term) * entry(b, b_lead, turn_b, term, column);
                result = *alpha * sum + (*beta == 0 ? 0 : *beta * result);
            }
    return CUBLAS_STATUS_SUCCESS;
}

// candle makes a generator for each device. Every number here is drawn on the host, so it is never used.
curandStatus_t curandCreateGenerator(curandGenerator_t* generator, curandRngType_t) {
    *generator = nullptr;
    return CURAND_STATUS_SUCCESS;
}

curandStatus_t curandSetStream(curandGenerator_t, cudaStream_t) { return CURAND_STATUS_SUCCESS; }
curandStatus_t curandSetPseudoRandomGeneratorSeed(curandGenerator_t, unsigned long long) { return CURAND_STATUS_SUCCESS; }
