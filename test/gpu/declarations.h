/* For comparing our declarations with a vendor's, in C++. */
#ifndef TEST_DECLARATIONS_H
#define TEST_DECLARATIONS_H

#include <type_traits>

/* Enumerations and handles have no names here, so types need only be passed alike. */
template <class A, class B>
constexpr bool alike = sizeof(A) == sizeof(B) && std::is_class_v<A> == std::is_class_v<B> &&
                       !std::is_floating_point_v<A> && !std::is_floating_point_v<B>;

template <class R, class... A, class S, class... B> constexpr bool match(R (*)(A...), S (*)(B...))
{
    return alike<R, S> && (alike<A, B> && ...);
}

#define SAME(ours, theirs) static_assert((long)(ours) == (long)(theirs), #theirs);

#endif
