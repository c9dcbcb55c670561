package io.ratelimit.compatibility

import io.ratelimit.RateLimitExceededException
import io.ratelimit.annotation.RateLimited
import kotlinx.coroutines.CoroutineName
import kotlinx.coroutines.currentCoroutineContext
import kotlinx.coroutines.flow.Flow
import kotlinx.coroutines.flow.flowOf
import kotlinx.coroutines.flow.toList
import kotlinx.coroutines.runBlocking
import kotlinx.coroutines.yield
import org.assertj.core.api.Assertions.assertThat
import org.junit.jupiter.api.AfterAll
import org.junit.jupiter.api.Test
import org.junit.jupiter.api.TestInstance
import org.junit.jupiter.api.Timeout
import org.springframework.web.bind.annotation.GetMapping
import org.springframework.web.bind.annotation.PathVariable
import org.springframework.web.bind.annotation.RestController

/**
 * Tests limits on Kotlin functions. The store is Redis, so that each decision completes on another thread. Each `yield`
 * call forces its function to suspend.
 */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
@Timeout(60)
class KotlinTest {
    @JvmInline
    value class Token(val value: String) {
        val tenant: String get() = value.substringBefore(':')
    }

    open class Service {
        @RateLimited(key = "#token.value", limit = 1, window = "1h", fallbackMethod = "handleRejectedPayment")
        open fun pay(token: Token): String = "paid"

        private fun handleRejectedPayment(token: Token): String = "spent ${token.value}"

        @RateLimited(key = "{#token.tenant, #token.length()}", limit = 1, window = "1h")
        open suspend fun refundPayment(token: Token): String = token.value

        @RateLimited(key = "#name", limit = 2, window = "1h")
        open suspend fun greetUser(name: String): String? {
            yield()
            return name.takeIf { it != "nobody" }
        }

        @RateLimited(limit = 1, window = "1h")
        open suspend fun sendMessage() = yield()

        @RateLimited(limit = 1, window = "1h", fallbackMethod = "getCachedQuote")
        open suspend fun getQuote(symbol: String): String = "live $symbol"

        private suspend fun getCachedQuote(symbol: String, rejection: RateLimitExceededException): String {
            yield()
            return "cached $symbol ${rejection.decision().limit()}"
        }

        @RateLimited(limit = 2, window = "1h", countWhen = "#exception != null or !#result")
        open suspend fun checkPassword(password: String): Boolean {
            yield()
            require(password.isNotEmpty())
            return password == "right"
        }

        @RateLimited(limit = 1, window = "1h")
        open fun streamItems(): Flow<Int> = flowOf(1, 2, 3)

        @RateLimited(limit = 1, window = "1h")
        open suspend fun streamItemsFromSuspendFunction(): Flow<Int> = flowOf(1, 2, 3)

        @RateLimited(limit = 1, window = "1h")
        open suspend fun readCoroutineName(): String? = currentCoroutineContext()[CoroutineName]?.name
    }

    @RestController
    open class Api(private val service: Service) {
        @GetMapping("/own")
        @RateLimited(key = "header('X-Key')", limit = 2, window = "1h")
        open suspend fun getText(): String {
            yield()
            return "ok"
        }

        @GetMapping("/greet/{name}")
        open suspend fun greetUser(@PathVariable("name") name: String) = service.greetUser(name)

        @GetMapping("/flow")
        @RateLimited(limit = 1, window = "1h")
        open fun streamLetters(): Flow<String> = flowOf("a", "b")
    }

    private val app = App.start("redis", listOf(Service::class.java, Api::class.java, SmokeSuite.CatchAll::class.java))
    private val service = app.context().getBean(Service::class.java)

    @AfterAll
    fun stopApp() = app.close()

    /** Invokes `call` `callCount` times, and returns each result or the simple class name of each exception. */
    private fun collectOutcomes(callCount: Int, call: suspend (Int) -> Any?): List<Any?> = runBlocking {
        List(callCount) { runCatching { call(it) }.getOrElse { exception -> exception.javaClass.simpleName } }
    }

    @Test
    fun limitsSuspendFunctionWithAnyReturnType() {
        assertThat(collectOutcomes(3) { service.greetUser("a") }).containsExactly("a", "a", REJECTED)
        assertThat(collectOutcomes(3) { service.greetUser("nobody") }).containsExactly(null, null, REJECTED)
        assertThat(collectOutcomes(2) { service.sendMessage().let { "sent" } }).containsExactly("sent", REJECTED)
    }

    @Test
    fun supportsValueClassArgumentInKeyAndFallback() {
        assertThat(listOf("a", "b", "a").map { service.pay(Token(it)) }).containsExactly("paid", "paid", "spent a")
        assertThat(collectOutcomes(3) { service.refundPayment(Token(listOf("a:1", "b:1", "a:2")[it])) })
            .containsExactly("a:1", "b:1", REJECTED)

        val limiter = app.context().getBean(io.ratelimit.RateLimiter::class.java)
        assertThat(limiter.peek("kotlin-test-service-pay", "a").remaining()).isZero()
    }

    @Test
    fun supportsSuspendFunctionAsFallback() {
        assertThat(collectOutcomes(2) { service.getQuote("x") }).containsExactly("live x", "cached x 1")
    }

    @Test
    fun evaluatesCountWhenAfterSuspendFunctionCompletes() {
        val passwords = listOf("right", "right", "right", "wrong", "", "right")
        assertThat(collectOutcomes(6) { service.checkPassword(passwords[it]) })
            .containsExactly(true, true, true, false, "IllegalArgumentException", REJECTED)
    }

    @Test
    fun acquiresPermitOnEachFlowCollection() {
        for (flow in listOf(service.streamItems(), runBlocking { service.streamItemsFromSuspendFunction() })) {
            assertThat(collectOutcomes(2) { flow.toList() }).containsExactly(listOf(1, 2, 3), REJECTED)
        }
    }

    @Test
    fun preservesCallerCoroutineContext() {
        assertThat(runBlocking(CoroutineName("caller")) { service.readCoroutineName() }).isEqualTo("caller")
    }

    @Test
    fun coroutineHandlerResolvesKeyFromRequestAndRejectsWith429() {
        val http = app.http()
        assertThat(http.collectStatuses(3, "/own", "X-Key", "a")).containsExactly(200, 200, 429)
        assertThat(http.get("/own", "X-Key", "b").getHeader("X-RateLimit-Remaining")).isEqualTo("1")
        assertThat(http.collectStatuses(3, "/greet/web")).containsExactly(200, 200, 429)
        assertThat(http.collectStatuses(2, "/flow")).containsExactly(200, 429)
    }

    private companion object {
        const val REJECTED = "RateLimitExceededException"
    }
}
